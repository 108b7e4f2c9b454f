//! One cause, its severity, and what to do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Advice, Command, Connection, Fix};
use crate::k8s::{FieldPath, Kind, Location, ObjectRef, Str};

/// How much a finding matters. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Harm or failure will follow.
    Error,
    /// Something is wrong now, or harm is likely.
    Warning,
    /// The check could not be made.
    Unknown,
    /// Advice on a set-up that works.
    Info,
}

/// A kind of finding, with what `explain` and the manual say about it.
#[derive(Debug, PartialEq, Eq)]
pub struct FindingId {
    pub name: &'static str,
    pub meaning: &'static str,
    pub fix: &'static str,
}

/// Declares a domain's finding ids, and `ALL`, which `cli::catalog` lists. Names are unique across
/// domains and never change.
macro_rules! findings {
    ($($constant:ident = $name:literal { meaning: $meaning:literal, fix: $fix:literal $(,)? })*) => {
        $(pub(crate) const $constant: &$crate::report::FindingId =
            &$crate::report::FindingId { name: $name, meaning: $meaning, fix: $fix };)*
        pub(crate) const ALL: &[&$crate::report::FindingId] = &[$($constant),*];
    };
}
pub(crate) use findings;

/// One cause of trouble, however many pods it touches, and what to do about it.
#[derive(Clone, Debug)]
pub struct Finding {
    pub id: &'static FindingId,
    pub severity: Severity,
    pub object: Option<ObjectRef>,
    /// The cause. A line feed starts a new line in the text.
    pub message: String,
    /// Where the message is one cause and a list of the related objects: that cause alone.
    pub cause: Option<String>,
    /// The next step. A line that starts with two spaces is never wrapped.
    pub hint: Option<String>,
    /// Commands that are printed after the hint.
    pub commands: Vec<Command>,
    pub fixes: Vec<Fix>,
    /// A fix that takes the place of `fixes` where `--allow` names it.
    pub risky_fix: Option<Box<RiskyFix>>,
    /// Every other object that the finding concerns, even those that the message has no room for.
    pub related: Vec<ObjectRef>,
    pub fields: Vec<FieldRef>,
    /// Where to look first. [`crate::fix::locate`] fills it in.
    pub location: Option<Location>,
    /// Whether an annotation on the object accepts the finding, as `--allow` would.
    pub is_accepted: bool,
    /// The kubeconfig context that it was found in, where a report covers several.
    pub context: Option<Str>,
    /// The units of a repository that have the finding. It is empty for any other input.
    pub units: Vec<UnitId>,
    /// The check that found it, where a report covers several.
    pub check: Option<&'static str>,
    /// Whether the subcommand cannot go on past this finding, so that `--allow` does not accept it.
    pub is_final: bool,
    /// Findings that would only repeat this one. They are reported once it is accepted.
    pub consequences: Vec<Finding>,
}

/// Names one unit of a repository: some files, a kustomization or a chart that is judged alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnitId {
    /// The unit's position in its repository.
    pub index: usize,
    /// What tells the unit from the others, if there are any: the folder of a kustomization or a
    /// chart, or the plain file that has this version of an object which other files have too.
    pub name: Option<Str>,
}

/// A fix that gives a protection up. The report describes it, and makes it only under `--allow`.
#[derive(Clone, Debug)]
pub struct RiskyFix {
    /// What `--allow` must name.
    pub id: &'static FindingId,
    /// What it does and what that costs. It reads after "a fix that".
    pub effect: String,
    pub fixes: Vec<Fix>,
}

/// A field that a finding is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldRef {
    pub object: ObjectRef,
    pub path: FieldPath,
    /// [`crate::fix::locate`] fills it in, for an object from a file.
    pub location: Option<Location>,
    pub role: FieldRole,
}

/// Why a finding points at a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldRole {
    /// The rule named this field as the cause.
    AtFault,
    /// The rule named no field, and its fix edits this one.
    Edited,
}

/// One entry of `--allow`: `ID`, `ID=NS/NAME`, or `ID=NAME` for a cluster-scoped object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allowance {
    pub id: &'static FindingId,
    pub object: Option<String>,
}

impl FindingId {
    /// The first sentence of its meaning.
    pub fn summary(&self) -> &'static str {
        let sentence = self.meaning.split_once(". ").map_or(self.meaning, |(first, _)| first);
        sentence.trim_end_matches('.')
    }
}

impl Severity {
    pub const ALL: [Self; 4] = [Self::Error, Self::Warning, Self::Unknown, Self::Info];

    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Unknown => "unknown",
            Self::Info => "info",
        }
    }
}

impl Finding {
    pub fn new(id: &'static FindingId, severity: Severity, message: impl Into<String>) -> Self {
        Self {
            id,
            severity,
            object: None,
            message: message.into(),
            cause: None,
            hint: None,
            commands: Vec::new(),
            fixes: Vec::new(),
            risky_fix: None,
            related: Vec::new(),
            fields: Vec::new(),
            location: None,
            is_accepted: false,
            context: None,
            units: Vec::new(),
            check: None,
            is_final: false,
            consequences: Vec::new(),
        }
    }

    pub fn on(mut self, object: ObjectRef) -> Self {
        self.object = Some(object);
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn fix(mut self, fixes: impl IntoIterator<Item = Fix>) -> Self {
        self.fixes.extend(fixes);
        self
    }

    pub fn risky_fix(mut self, risky_fix: RiskyFix) -> Self {
        self.risky_fix = Some(Box::new(risky_fix));
        self
    }

    /// Makes the risky fix this finding's fix.
    pub(super) fn take_risky_fix(&mut self, risky_fix: RiskyFix) {
        self.fixes = risky_fix.fixes;
        self.hint = Some(format!("As allowed, the fix {}.", risky_fix.effect));
        self.commands.clear();
    }

    /// Says in the hint what the risky fix does, and how to get it.
    pub(super) fn describe_risky_fix(&mut self, risky_fix: &RiskyFix) {
        let offer =
            format!("--allow {} prints a fix that {}.", risky_fix.id.name, risky_fix.effect);
        self.hint = Some(match self.hint.take() {
            None => offer,
            Some(hint) if self.commands.is_empty() => format!("{hint}\n{offer}"),
            // The hint's last words lead up to the commands.
            Some(hint) => format!("{offer}\n{hint}"),
        });
    }

    pub fn command(mut self, command: Command) -> Self {
        self.commands.push(command);
        self
    }

    /// Ends the hint with this run's command, and `--allow` for this finding on its object.
    pub fn offer_allow(self) -> Self {
        let command = Command::allow(&[self.id], self.object.as_ref());
        self.command(command)
    }

    pub fn related(mut self, objects: impl IntoIterator<Item = ObjectRef>) -> Self {
        self.related.extend(objects);
        self
    }

    pub fn field(mut self, object: ObjectRef, path: FieldPath) -> Self {
        self.fields.push(FieldRef { object, path, location: None, role: FieldRole::AtFault });
        self
    }

    /// The nodes among the related objects.
    pub fn nodes(&self) -> impl Iterator<Item = &Str> {
        self.related.iter().filter(|object| object.kind == Kind::NODE.name).map(|node| &node.name)
    }

    /// The finding's object and context, as far as it has them.
    pub fn title(&self) -> String {
        let mut parts = Vec::new();
        parts.extend(self.object.as_ref().map(ObjectRef::to_string));
        parts.extend(self.context.as_ref().map(|context| format!("in context {context}")));
        if self.found_in().next().is_some() {
            parts.push(format!("in {}", crate::words::list(self.found_in())));
        }
        parts.join(" ")
    }

    /// The names of the units that have the finding.
    pub fn found_in(&self) -> impl Iterator<Item = &Str> {
        let names = self.units.chunk_by(|one, next| one.name == next.name);
        names.filter_map(|units| units[0].name.as_ref())
    }

    /// The hint and the commands.
    pub fn advice(&self) -> Advice {
        Advice { text: self.hint.clone().unwrap_or_default(), commands: self.commands.clone() }
    }

    /// The hint, ending with the commands.
    pub fn full_hint(&self, connection: &Connection) -> Option<String> {
        Some(self.advice().lines(connection)).filter(|lines| !lines.is_empty())
    }
}

impl Command {
    /// This run again, accepting these findings on one object, or with `None` on any.
    pub fn allow(ids: &[&FindingId], object: Option<&ObjectRef>) -> Self {
        let object = object.map(|object| format!("={}", object.key())).unwrap_or_default();
        let allowances: Vec<_> = ids.iter().map(|id| format!("{}{object}", id.name)).collect();
        Self::rerun(["--allow", &allowances.join(",")])
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id.name)?;
        if let Some(object) = &self.object {
            write!(f, "={object}")?;
        }
        Ok(())
    }
}

impl Allowance {
    pub(super) fn covers(&self, id: &FindingId, object: Option<&ObjectRef>) -> bool {
        if self.id.name != id.name {
            return false;
        }
        match &self.object {
            Some(key) => object.is_some_and(|object| object.key() == *key),
            None => true,
        }
    }
}
