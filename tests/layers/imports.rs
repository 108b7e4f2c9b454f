//! Which module uses which, read from the tokens of the source. Test code is left out.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// From the crate's root, such as `["drain", "plan"]`.
pub(crate) type Path = Vec<String>;

/// What a path in the source leads to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Target {
    /// The module that defines the item, whichever one re-exports it.
    Module(Path),
    /// The first segment of a path that leaves the crate.
    External(String),
}

#[derive(Default)]
struct Module {
    /// What each `use` brings into scope.
    imports: BTreeMap<String, Path>,
    /// Every path in the file, as it is written.
    paths: Vec<Path>,
    children: Vec<String>,
}

/// Every module of a crate, by its path.
pub(crate) struct Crate(BTreeMap<Path, Module>);

impl Crate {
    /// `read` takes a file's path below `src`.
    pub(crate) fn read(read: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut modules = BTreeMap::new();
        let mut pending = vec![Path::new()];
        while let Some(path) = pending.pop() {
            let stem = if path.is_empty() { "lib".into() } else { path.join("/") };
            let text = read(&format!("{stem}.rs")).or_else(|| read(&format!("{stem}/mod.rs")));
            let mut module = Module::default();
            module.scan(text.unwrap_or_else(|| panic!("no file for {stem}")).parse().unwrap());
            pending.extend(module.children.iter().map(|child| joined(&path, child)));
            modules.insert(path, module);
        }
        Self(modules)
    }

    pub(crate) fn uses(&self) -> BTreeSet<(Path, Target)> {
        let paths =
            self.0.iter().flat_map(|(at, module)| module.paths.iter().map(move |path| (at, path)));
        paths.map(|(at, path)| (at.clone(), self.resolve(at, path))).collect()
    }

    fn resolve(&self, from: &Path, path: &[String]) -> Target {
        let mut at = from.clone();
        for (position, segment) in path.iter().enumerate() {
            let module = &self.0[&at];
            // `use clap;` names itself.
            let import = module.imports.get(segment).filter(|import| import[0] != *segment);
            match segment.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if module.children.contains(segment) => at.push(segment.clone()),
                _ if let Some(import) = import => {
                    return self.resolve(&at, &[import, &path[position + 1..]].concat());
                }
                _ if position == 0 => return Target::External(segment.clone()),
                _ => break,
            }
        }
        Target::Module(at)
    }
}

fn joined(path: &[String], segment: &str) -> Path {
    [path, &[segment.into()]].concat()
}

fn is(token: Option<&TokenTree>, text: &str) -> bool {
    token.is_some_and(|token| !matches!(token, TokenTree::Group(_)) && token.to_string() == text)
}

fn is_separator(tokens: &[TokenTree]) -> bool {
    is(tokens.first(), ":") && is(tokens.get(1), ":")
}

/// How many tokens the item at the start takes.
fn item_length(tokens: &[TokenTree]) -> usize {
    let ends = |token: &TokenTree| match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        _ => is(Some(token), ";"),
    };
    tokens.iter().position(ends).map_or(tokens.len(), |last| last + 1)
}

impl Module {
    fn scan(&mut self, stream: TokenStream) {
        let tokens: Vec<_> = stream.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let Some((token, after)) = rest.split_first() {
            let taken = match token {
                TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                    1 + item_length(after)
                }
                TokenTree::Group(group) => {
                    self.scan(group.stream());
                    1
                }
                TokenTree::Ident(word) if word == "mod" && is(after.get(1), ";") => {
                    self.children.push(after[0].to_string());
                    3
                }
                TokenTree::Ident(word) if word == "use" => 1 + self.tree(after, &[], true),
                TokenTree::Ident(_) if is_separator(after) => self.tree(rest, &[], false),
                _ => 1,
            };
            rest = &rest[taken..];
        }
    }

    /// Reads one path, or in a `use` a tree of them. Returns how many tokens it took.
    fn tree(&mut self, tokens: &[TokenTree], prefix: &[String], is_use: bool) -> usize {
        let mut path = prefix.to_vec();
        let mut taken = 0;
        while let Some(TokenTree::Ident(segment)) = tokens.get(taken) {
            path.push(segment.to_string());
            taken += 1;
            if !is_separator(&tokens[taken..]) {
                break;
            }
            taken += 2;
        }
        if is_use && let Some(TokenTree::Group(branches)) = tokens.get(taken) {
            let branches: Vec<_> = branches.stream().into_iter().collect();
            for branch in
                branches.split(|token| is(Some(token), ",")).filter(|branch| !branch.is_empty())
            {
                self.tree(branch, &path, true);
            }
            return taken + 1;
        }
        path.pop_if(|last| last == "self");
        let alias = if is(tokens.get(taken), "as") { tokens.get(taken + 1) } else { None };
        let name = alias.map(ToString::to_string).or(path.last().cloned());
        if let Some(name) = name
            && is_use
            && !is(tokens.get(taken), "*")
        {
            self.imports.insert(name, path.clone());
        }
        self.paths.push(path);
        taken
    }
}
