//! The user's command as it was typed, and its words with a node's name and address filled in.

use std::path::Path;

use crate::k8s::Str;
use crate::subprocess;

/// The placeholder for the node's name.
pub(super) const NODE: &str = "{node}";
/// The placeholder for the node's address.
pub(super) const ADDRESS: &str = "{address}";
/// Other words that people try in braces, and the placeholder that each is meant as.
const SYNONYMS: [(&str, &str); 2] =
    [("host hostname name nodename machine instance server", NODE), ("ip nodeip hostip", ADDRESS)];
/// The start of the names of the variables that give a command its node's name and address.
pub(super) const VARIABLE_PREFIX: &str = "SAFEOPS_";
/// These programs change no machine, whatever their arguments are.
const IDLE_PROGRAMS: [&str; 3] = ["true", "echo", "sleep"];
/// A file of more bytes than this is not taken for a script.
const LONGEST_SCRIPT: u64 = 1 << 20;

/// A program and its arguments. Its `Debug` shows only the program, since an argument may be a secret.
#[derive(Clone)]
pub(crate) struct NodeCommand(Vec<String>);

/// The node that a command is run for. The default stands for none, as with `--check`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Host {
    pub name: Str,
    pub address: Option<Str>,
}

/// A word in braces that is nearly a placeholder, such as `{nod}`.
pub(crate) struct Misspelling<'c> {
    pub typed: &'c str,
    pub meant: &'static str,
}

impl std::fmt::Debug for NodeCommand {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.program())
    }
}

impl NodeCommand {
    /// `None` if there is no word.
    pub(crate) fn new(words: Vec<String>) -> Option<Self> {
        (!words.is_empty()).then_some(Self(words))
    }

    pub(crate) fn words(&self) -> &[String] {
        &self.0
    }

    /// The name of the program, which is all that may be shown of the command.
    pub(crate) fn program(&self) -> &str {
        subprocess::program_name(&self.0[0])
    }

    /// Whether the program is one that is known to change no machine.
    pub(super) fn does_nothing(&self) -> bool {
        IDLE_PROGRAMS.contains(&self.0[0].as_str())
    }

    pub(super) fn uses_address(&self) -> bool {
        self.0.iter().any(|word| word.contains(ADDRESS))
    }

    pub(crate) fn has_placeholder(&self) -> bool {
        self.uses_address() || self.0.iter().any(|word| word.contains(NODE))
    }

    pub(crate) fn misspelt_placeholder(&self) -> Option<Misspelling<'_>> {
        let braces = regex::Regex::new(r"\$?\{[A-Za-z_-]+\}").ok()?;
        for found in self.0.iter().flat_map(|word| braces.find_iter(word)) {
            let typed = found.as_str();
            let is_shell_variable = typed.starts_with('$');
            if is_shell_variable || [NODE, ADDRESS].contains(&typed) {
                continue;
            }
            if let Some(meant) = [NODE, ADDRESS].into_iter().find(|known| resembles(typed, known)) {
                return Some(Misspelling { typed, meant });
            }
            // Beside a real placeholder, such a word is for another program, as in jq's `{name}`.
            if !self.has_placeholder()
                && let Some(meant) = synonym_of(typed)
            {
                return Some(Misspelling { typed, meant });
            }
        }
        None
    }

    /// The words with the placeholders filled in. A name or an address that holds a placeholder
    /// itself stays as it is.
    pub(super) fn words_for(&self, host: &Host) -> Vec<String> {
        let address = host.address.as_deref().unwrap_or_default();
        let fill_in = |word: &String| {
            let parts: Vec<_> =
                word.split(NODE).map(|part| part.replace(ADDRESS, address)).collect();
            parts.join(&host.name)
        };
        self.0.iter().map(fill_in).collect()
    }

    /// Whether the program exists, once the node is filled in to its name.
    pub(super) fn exists_for(&self, host: &Host) -> bool {
        self.words_for(host).first().is_some_and(|program| which::which(program).is_ok())
    }
}

/// The placeholder for which `typed` is another word.
fn synonym_of(typed: &str) -> Option<&'static str> {
    let word = typed.to_lowercase().replace(['{', '}', '_', '-'], "");
    let found = SYNONYMS.iter().find(|(words, _)| words.split(' ').any(|known| known == word));
    found.map(|(_, placeholder)| *placeholder)
}

/// Whether `typed` is one edit away from the placeholder, or has its first three letters or more.
fn resembles(typed: &str, placeholder: &str) -> bool {
    let typed = typed.trim_matches(['{', '}']).to_lowercase();
    let placeholder = placeholder.trim_matches(['{', '}']);
    let is_abbreviation = typed.len() >= 3 && placeholder.starts_with(&typed);
    is_abbreviation || strsim::damerau_levenshtein(placeholder, &typed) <= 1
}

/// Whether the file is a script that reads our variables.
pub(super) fn reads_variables(file: &Path) -> bool {
    read_script(file)
        .is_some_and(|script| memchr::memmem::find(&script, VARIABLE_PREFIX.as_bytes()).is_some())
}

/// The content of a regular file that is small enough to be a script.
pub(super) fn read_script(path: &Path) -> Option<Vec<u8>> {
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > LONGEST_SCRIPT {
        return None;
    }
    std::fs::read(path).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(line: &str) -> NodeCommand {
        NodeCommand(shlex::split(line).unwrap())
    }

    #[test]
    fn a_slip_in_a_placeholder_is_told_from_other_braces() {
        for (word, meant) in [
            ("x{nod}", Some(NODE)),
            ("{Node}", Some(NODE)),
            ("{addr}", Some(ADDRESS)),
            ("{adress}", Some(ADDRESS)),
            ("{host}", Some(NODE)),
            ("{NODE_NAME}", Some(NODE)),
            ("root@{ip}", Some(ADDRESS)),
            ("{node} | jq {name}", None),
            ("{node} ${NODE} {print} {} {a}", None),
        ] {
            let command = NodeCommand(vec![word.into()]);
            assert_eq!(command.misspelt_placeholder().map(|slip| slip.meant), meant, "{word}");
        }
    }

    #[test]
    fn a_name_or_an_address_stays_within_its_word_and_is_not_read_again() {
        let host = Host { name: "{address}".into(), address: Some("a b; {node} $(id)".into()) };
        let words = command("ssh me@{address} {node}:{node} {}").words_for(&host);
        assert_eq!(words, ["ssh", "me@a b; {node} $(id)", "{address}:{address}", "{}"]);
    }

    #[test]
    fn only_the_program_is_shown() {
        assert_eq!(command("'no-such -p hunter2 ssh'").program(), "no-such");
        assert_eq!(command("PASS=hunter2 ssh").program(), "PASS");
    }
}
