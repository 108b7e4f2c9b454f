//! The user's command, and its words for a node.

use std::time::Duration;

use crate::k8s::Str;

pub(super) const NODE: &str = "{node}";
pub(super) const ADDRESS: &str = "{address}";

/// A program and its arguments. It has no `Debug` of its words, as they may hold a secret.
#[derive(Clone)]
pub struct NodeCommand(Vec<String>);

/// The node that a command is run for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Host {
    pub name: Str,
    pub address: Option<Str>,
}

impl std::fmt::Debug for NodeCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.program())
    }
}

impl NodeCommand {
    pub fn new(words: Vec<String>) -> Option<Self> {
        (!words.is_empty()).then_some(Self(words))
    }

    pub fn words(&self) -> &[String] {
        &self.0
    }

    /// All that may be shown of it. A whole line in one pair of quotes is cut after its first word.
    pub fn program(&self) -> &str {
        let first = self.0[0].as_str();
        if which::which(first).is_ok() {
            return first;
        }
        first.split([' ', '=']).next().unwrap_or_default()
    }

    pub(super) fn uses_address(&self) -> bool {
        self.0.iter().any(|word| word.contains(ADDRESS))
    }

    pub fn has_placeholder(&self) -> bool {
        self.uses_address() || self.0.iter().any(|word| word.contains(NODE))
    }

    /// A slip such as `{nod}`, and the placeholder that it is close to. `${NODE}` is a shell's.
    pub fn misspelt_placeholder(&self) -> Option<(&str, &'static str)> {
        let braces = regex::Regex::new(r"\$?\{[A-Za-z]+\}").ok()?;
        let name = |placeholder: &str| placeholder.trim_matches(['{', '}']).to_lowercase();
        let found = self.0.iter().flat_map(|word| braces.find_iter(word));
        let mut unknown = (found.map(|found| found.as_str()))
            .filter(|typed| !typed.starts_with('$') && ![NODE, ADDRESS].contains(typed));
        unknown.find_map(|typed| {
            let is_close = |known: &&str| {
                name(known).starts_with(&name(typed)) && typed.len() > 4
                    || strsim::damerau_levenshtein(&name(known), &name(typed)) <= 1
            };
            Some((typed, [NODE, ADDRESS].into_iter().find(is_close)?))
        })
    }

    /// How long after its end the reboot comes that it schedules. `shutdown` takes `+MINUTES`, and
    /// waits one minute if it is given no time. A time of day may be a whole day away.
    pub(super) fn scheduled_delay(&self) -> Duration {
        let tokens = self.0.iter().flat_map(|word| word.split([' ', ';', '\n', '"', '\'']));
        let operands = tokens.filter(|token| !token.is_empty() && !token.starts_with('-'));
        let operands = Vec::from_iter(operands.chain([""]));
        let shutdowns =
            operands.windows(2).filter(|pair| pair[0].rsplit('/').next() == Some("shutdown"));
        let minutes = shutdowns.map(|pair| match pair[1] {
            "now" => 0,
            time if time.contains([':', '$']) => 24 * 60,
            time => time.parse::<u16>().unwrap_or(1),
        });
        Duration::from_secs(60 * u64::from(minutes.max().unwrap_or(0)))
    }

    /// What is put in is not read again.
    pub(super) fn words_for<'a>(&'a self, host: &'a Host) -> impl Iterator<Item = String> + 'a {
        let address = host.address.as_deref().unwrap_or_default();
        self.0.iter().map(move |word| {
            let parts = word.split(NODE).map(|part| part.replace(ADDRESS, address));
            Vec::from_iter(parts).join(&host.name)
        })
    }

    /// Whether there is a program to run for this node.
    pub(super) fn exists_for(&self, host: &Host) -> bool {
        self.words_for(host).next().is_some_and(|program| which::which(program).is_ok())
    }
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
            ("{node} ${NODE} {print} {} {a}", None),
        ] {
            let command = NodeCommand(vec![word.into()]);
            assert_eq!(command.misspelt_placeholder().map(|slip| slip.1), meant, "{word}");
        }
    }

    #[test]
    fn a_name_or_an_address_stays_within_its_word_and_is_not_read_again() {
        let host = Host { name: "{address}".into(), address: Some("a b; {node} $(id)".into()) };
        let words = Vec::from_iter(command("ssh me@{address} {node}:{node} {}").words_for(&host));
        assert_eq!(words, ["ssh", "me@a b; {node} $(id)", "{address}:{address}", "{}"]);
    }

    #[test]
    fn only_the_program_is_shown() {
        assert_eq!(command("'no-such -p hunter2 ssh'").program(), "no-such");
        assert_eq!(command("PASS=hunter2 ssh").program(), "PASS");
    }

    #[test]
    fn a_scheduled_shutdown_is_waited_out() {
        for (line, seconds) in [
            ("ssh {node} sudo reboot", 0),
            ("ssh {node} sudo shutdown -r now", 0),
            ("ssh {node} sudo shutdown -r", 60),
            ("ssh {node} 'patch && /sbin/shutdown -r +5 kernel'", 300),
            ("ssh {node} 'shutdown -c; shutdown -r +10'", 600),
            ("ssh {node} shutdown -r 02:00", 86_400),
            ("./graceful-shutdown.sh {node}", 0),
        ] {
            assert_eq!(command(line).scheduled_delay().as_secs(), seconds, "{line}");
        }
    }
}
