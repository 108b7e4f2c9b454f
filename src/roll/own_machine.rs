//! Tells a command that would restart or upgrade the machine that runs the roll, and not the node.
//!
//! It only reads the command's words. A simple command is refused if its program changes the
//! machine that it runs on, and nothing in it says which node is meant.

use std::io::Read;
use std::path::Path;

use super::command::{ADDRESS, NODE, NodeCommand};

/// These have no way to act on another machine, whatever their arguments.
const POWER: &str = "reboot shutdown poweroff halt kexec init telinit";
/// These change the machine that they run on, unless an argument sends them to another.
const ADMINISTRATION: &str = "systemctl service kubeadm apt apt-get aptitude dpkg \
    unattended-upgrade unattended-upgrades do-release-upgrade dnf yum rpm rpm-ostree bootc zypper \
    transactional-update apk pacman snap nixos-rebuild softwareupdate";
/// These run the words that follow them.
const WRAPPERS: &str = "sudo doas pkexec run0 su env nohup nice setsid time timeout exec command \
    if then else do while until ! {";
const SHELLS: &str = "sh bash dash zsh ksh ash";
const SYSTEM_FOLDERS: &str = "/bin /sbin /usr/bin /usr/sbin";
/// What the names of the variables with the node's name and address start with.
const VARIABLES: &str = "SAFEOPS_";
const LONGEST_SCRIPT: u64 = 1 << 20;

/// The program by which the command would change this machine.
pub fn changed_by(command: &NodeCommand) -> Option<String> {
    in_simple_command(command.words())
}

fn is_one_of(list: &str, word: &str) -> bool {
    let name = word.trim_start_matches('(').trim_end_matches(')');
    let name = name.rsplit('/').next().unwrap_or_default();
    list.split_whitespace().any(|known| known == name)
}

fn in_simple_command(words: &[String]) -> Option<String> {
    let is_known =
        |word: &String| [POWER, ADMINISTRATION, SHELLS].iter().any(|list| is_one_of(list, word));
    let start = words.iter().position(|word| !is_assignment(word))?;
    let at =
        if is_one_of(WRAPPERS, &words[start]) { words.iter().position(is_known)? } else { start };
    // As in `sudo ssh {node} reboot`, the program is an argument of one that reaches the node.
    if words[start..at].iter().any(|word| names_node(word)) {
        return None;
    }
    let program = &words[at];
    if is_one_of(SHELLS, program) {
        let takes_script = |word: &String| word.starts_with('-') && word.ends_with('c');
        let script = words[at..].iter().skip_while(|word| !takes_script(word)).nth(1)?;
        let mut commands = simple_commands(script).into_iter().filter_map(shlex::split);
        return commands.find_map(|words| in_simple_command(&words));
    }
    let is_installed = program
        .rsplit_once('/')
        .is_none_or(|(folder, _)| SYSTEM_FOLDERS.split(' ').any(|known| known == folder));
    let is_power = is_one_of(POWER, program);
    let is_aimed = words[at..].iter().any(|word| names_node(word)) && !(is_power && is_installed);
    let is_local = (is_power || is_one_of(ADMINISTRATION, program)) && !is_aimed;
    (is_local && !reads_variables(program)).then(|| program.trim_matches(['(', ')']).into())
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| !name.contains(['/', '-']))
}

/// Any variable of a shell may hold the node's name.
fn names_node(word: &str) -> bool {
    [NODE, ADDRESS, "$"].iter().any(|sign| word.contains(sign))
}

/// Whether the program is a script of the user's that learns its node from the environment.
fn reads_variables(program: &str) -> bool {
    let read = |path: &Path| {
        let mut text = Vec::new();
        std::fs::File::open(path)?.take(LONGEST_SCRIPT).read_to_end(&mut text)?;
        std::io::Result::Ok(text)
    };
    let text = which::which(program).ok().and_then(|path| read(&path).ok());
    text.is_some_and(|text| memchr::memmem::find(&text, VARIABLES.as_bytes()).is_some())
}

/// Splits a shell's script at each `;`, `&`, `|` and line break outside quotes. It stops at a
/// here-document, whose lines are another program's input.
fn simple_commands(script: &str) -> Vec<&str> {
    let script = script.split("<<").next().unwrap_or_default();
    let mut quote = None;
    let mut is_escaped = false;
    let is_separator = |character: char| {
        match (quote, character) {
            _ if is_escaped => is_escaped = false,
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '"' | '\'') => quote = Some(character),
            (None, ';' | '&' | '|' | '\n') => return true,
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
        false
    };
    script.split(is_separator).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No line here is run.
    #[test]
    fn a_line_is_refused_only_where_it_changes_this_machine() {
        for (line, expected) in [
            ("reboot", Some("reboot")),
            ("sudo systemctl reboot", Some("systemctl")),
            ("/opt/bin/sudo -u root /sbin/shutdown -r now", Some("/sbin/shutdown")),
            ("sudo reboot {node}", Some("reboot")),
            ("env DEBIAN_FRONTEND=noninteractive apt-get -y upgrade", Some("apt-get")),
            ("sh -c 'ssh {node} apt-get upgrade && sudo reboot'", Some("reboot")),
            ("sudo bash -ec 'echo $SAFEOPS_NODE; A=1 dnf -y update'", Some("dnf")),
            ("sh -c 'if true; then (reboot); fi'", Some("reboot")),
            ("sleep 2", None),
            ("./patch.sh", None),
            ("./reboot {node}", None),
            ("make reboot", None),
            ("ssh {address} sudo reboot", None),
            ("sudo ssh {address} reboot", None),
            ("timeout 9 ssh {node} sh -c 'reboot'", None),
            ("systemctl -H {node} reboot", None),
            (r#"sh -c 'ssh $1 "apt-get upgrade && reboot"' sh {node}"#, None),
            ("sh -c 'ssh {node} <<END\nreboot\nEND'", None),
            (r"sh -c 'ssh {node} true \; reboot'", None),
            ("sh ./reboot", None),
        ] {
            let command = NodeCommand::new(shlex::split(line).unwrap()).unwrap();
            assert_eq!(changed_by(&command).as_deref(), expected, "{line}");
        }
    }
}
