//! Tells a command that would restart or upgrade the machine that runs the roll, and not the node.
//!
//! It only reads the command's words. A simple command is refused if its program changes the
//! machine that it runs on, and nothing sends it to another.

use std::io::Read;
use std::path::Path;

use super::command::{ADDRESS, NODE, NodeCommand};

/// These change the machine that they run on, unless one of [`HOST_FLAGS`] sends them to another.
const CHANGE_THEIR_MACHINE: &str = "reboot shutdown poweroff halt kexec init telinit \
    systemctl service kubeadm apt apt-get aptitude dpkg \
    unattended-upgrade unattended-upgrades do-release-upgrade dnf yum rpm rpm-ostree bootc zypper \
    transactional-update apk pacman snap nixos-rebuild softwareupdate";
/// These run the words that follow them.
const WRAPPERS: &str = "sudo doas pkexec run0 env nohup nice setsid time timeout exec command \
    if then else do while until ! {";
const HOST_FLAGS: [&str; 5] = ["-H", "--host", "-M", "--machine", "--target-host"];
/// Those of the wrappers' flags whose value is a name.
const FLAGS_WITH_VALUE: [&str; 6] = ["-u", "--user", "-g", "--group", "-C", "-D"];
const SHELLS: &str = "su sh bash dash zsh ksh ash";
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
    let (program, arguments) = without_wrappers(words).split_first()?;
    if is_one_of(SHELLS, program) {
        let takes_script = |word: &String| word.starts_with('-') && word.ends_with('c');
        let script = arguments.iter().skip_while(|word| !takes_script(word)).nth(1)?;
        let mut commands = simple_commands(script).into_iter().filter_map(shlex::split);
        return commands.find_map(|words| in_simple_command(&words));
    }
    let is_installed = program
        .rsplit_once('/')
        .is_none_or(|(folder, _)| SYSTEM_FOLDERS.split(' ').any(|known| known == folder));
    // A script of the user's may have such a name, and do anything with a node's.
    let aims = |word: &String| {
        if is_installed {
            HOST_FLAGS.iter().any(|flag| word.starts_with(flag))
        } else {
            names_node(word)
        }
    };
    let is_local = is_one_of(CHANGE_THEIR_MACHINE, program) && !arguments.iter().any(aims);
    (is_local && !reads_variables(program)).then(|| program.trim_matches(['(', ')']).into())
}

/// From the program on. Before it may come wrappers, and their flags, assignments, times and signals.
fn without_wrappers(mut words: &[String]) -> &[String] {
    while let Some((word, rest)) = words.split_first() {
        let is_value = word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
            || word.bytes().all(|byte| byte.is_ascii_uppercase());
        words = if FLAGS_WITH_VALUE.contains(&word.as_str()) {
            rest.get(1..).unwrap_or_default()
        } else if is_value || is_assignment(word) || is_one_of(WRAPPERS, word) {
            rest
        } else {
            break;
        };
    }
    words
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
            ("sudo systemctl reboot {node}", Some("systemctl")),
            ("sh -c 'sudo -u $USER apt-get install kubelet=$V'", Some("apt-get")),
            ("timeout -s KILL 5m su -c reboot", Some("reboot")),
            ("sudo virsh reboot {node}", None),
            ("timeout 60 ./on-node.sh reboot", None),
            ("env X=y hcloud server reboot {node}", None),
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
