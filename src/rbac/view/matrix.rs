//! Many permissions in little space: as a table of resources by verbs, and as phrases.

use std::collections::{BTreeMap, BTreeSet};

use crate::authz::{Permission, Target, verb_order};
use crate::rbac::snapshot::AccessResult;
use crate::report::{Block, Table, Tone};
use crate::words;

const MOST_PHRASES: usize = 12;

/// A value for each verb, in the customary order of verbs.
type Verbs<'a, T> = BTreeMap<(usize, &'a str), T>;

/// One target, in the namespaces where its verbs fare alike. No namespace is the cluster scope.
struct Row<'a, T> {
    target: Target,
    verbs: Verbs<'a, T>,
    namespaces: Vec<&'a str>,
}

/// Groups permissions by target, and joins the namespaces in which a target has the same values.
fn rows<'a, T: Ord>(cells: impl Iterator<Item = (&'a Permission, T)>) -> Vec<Row<'a, T>> {
    let mut verbs_on: BTreeMap<(Target, Option<&str>), Verbs<'a, T>> = BTreeMap::new();
    for (permission, value) in cells {
        let key = (permission.clone().with_namespace(None).target, permission.namespace());
        verbs_on.entry(key).or_default().insert(verb_order(&permission.verb), value);
    }
    let mut alike: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for ((target, namespace), verbs) in verbs_on {
        alike.entry((target, namespace.is_some(), verbs)).or_default().extend(namespace);
    }
    alike
        .into_iter()
        .map(|((target, _, verbs), namespaces)| Row { target, verbs, namespaces })
        .collect()
}

/// A subject's verdicts as a heading and a table of resources by verbs.
pub(crate) fn blocks(result: &AccessResult) -> Vec<Block> {
    let rows =
        rows(result.verdicts.iter().map(|(permission, verdict)| (permission, verdict.known())));
    if rows.is_empty() {
        return Vec::new();
    }
    let verbs: BTreeSet<_> = rows.iter().flat_map(|row| row.verbs.keys()).collect();
    let titles = verbs.iter().map(|(_, verb)| (*verb).to_owned());
    let mut table =
        Table::new(["RESOURCE".to_owned()].into_iter().chain(titles).chain(["WHERE".into()]));
    for row in &rows {
        let marks = verbs.iter().map(|verb| match row.verbs.get(verb) {
            Some(Some(true)) => Tone::Good.cell("yes"),
            Some(Some(false)) => Tone::Bad.cell("NO"),
            Some(None) => Tone::Caution.cell("?"),
            None => Tone::Dim.cell("-"),
        });
        let place = match row.namespaces.as_slice() {
            [] => "cluster-wide".to_owned(),
            namespaces => words::list(namespaces),
        };
        let label = Tone::Plain.cell(row.target.label());
        table
            .rows
            .push([label].into_iter().chain(marks).chain([Tone::Plain.cell(place)]).collect());
    }
    vec![
        Block::Paragraph(format!("{}:", capitalised(&result.subject.to_string()))),
        Block::Table(table),
    ]
}

/// The permissions in words that read after "cannot" or "may": one phrase, or `do these:` and a
/// list.
pub(crate) fn phrases<'a>(permissions: impl Iterator<Item = &'a Permission>) -> String {
    let mut targets_of: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for Row { target, verbs, namespaces } in rows(permissions.map(|permission| (permission, ()))) {
        let place = match (&target, namespaces.as_slice()) {
            (Target::Path(_), _) => String::new(),
            (_, []) => " cluster-wide".to_owned(),
            (_, [one]) => format!(" in namespace {one}"),
            (_, several) => format!(" in namespaces {}", words::list(several)),
        };
        targets_of.entry((place, verbs)).or_default().push(target.label());
    }
    let mut phrases: Vec<String> = targets_of
        .into_iter()
        .map(|((place, verbs), targets)| {
            let verbs: Vec<&str> = verbs.keys().map(|(_, verb)| *verb).collect();
            format!("{} {}{place}", verbs.join(", "), words::list(targets))
        })
        .collect();
    if phrases.len() > MOST_PHRASES {
        let more = phrases.split_off(MOST_PHRASES - 1).len();
        phrases.push(format!("and {more} more, which -o json lists"));
    }
    match phrases.as_slice() {
        [one] => one.clone(),
        several => format!("do these:\n- {}", several.join("\n- ")),
    }
}

pub(crate) fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
