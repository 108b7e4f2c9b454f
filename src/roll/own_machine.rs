//! Recognizes a command that would restart or upgrade the machine that runs the roll, and not a node.
//!
//! The command is only read, never run. A *simple command* is a program with its arguments, and a
//! shell's script may have several. One is refused if its program changes the machine that it runs
//! on, and nothing sends it to another machine.

use super::command::{ADDRESS, NODE, NodeCommand, reads_variables};

/// These programs change the machine that they run on, unless they get one of [`REMOTE_HOST_FLAGS`].
const MAINTENANCE_PROGRAMS: &str = "reboot shutdown poweroff halt kexec init telinit \
    systemctl service kubeadm apt apt-get aptitude dpkg \
    unattended-upgrade unattended-upgrades do-release-upgrade dnf yum rpm rpm-ostree bootc zypper \
    transactional-update apk pacman snap nixos-rebuild softwareupdate";
const REMOTE_HOST_FLAGS: [&str; 5] = ["-H", "--host", "-M", "--machine", "--target-host"];
/// These programs and shell keywords run the words that follow them.
const WRAPPERS: &str = "sudo doas pkexec run0 env nohup nice setsid time timeout exec command \
    if then else do while until ! {";
/// The flags of wrappers whose value could be taken for the name of a program.
const WRAPPER_FLAGS_WITH_VALUE: [&str; 6] = ["-u", "--user", "-g", "--group", "-C", "-D"];
const SHELLS: &str = "su sh bash dash zsh ksh ash";
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];

/// The program by which the command would change this machine, if there is one.
pub(crate) fn program_that_changes_this_machine(command: &NodeCommand) -> Option<String> {
    find_in_simple_command(command.words())
}

fn find_in_simple_command(words: &[String]) -> Option<String> {
    let (program, arguments) = skip_wrappers(words).split_first()?;
    if is_one_of(SHELLS, program) {
        return find_in_shell_arguments(arguments);
    }
    if !is_one_of(MAINTENANCE_PROGRAMS, program) || is_aimed_at_node(program, arguments) {
        return None;
    }
    Some(program.trim_matches(['(', ')']).into())
}

/// Searches the script that follows a flag such as `-c` or `-ec`.
fn find_in_shell_arguments(arguments: &[String]) -> Option<String> {
    let flag = arguments.iter().position(|word| word.starts_with('-') && word.ends_with('c'))?;
    let script = arguments.get(flag + 1)?;
    let mut commands = split_into_simple_commands(script).into_iter().filter_map(shlex::split);
    commands.find_map(|words| find_in_simple_command(&words))
}

/// Whether the word names a program of the space-separated list. Its folder, and the parentheses of
/// a subshell, are ignored.
fn is_one_of(list: &str, word: &str) -> bool {
    let path = word.trim_start_matches('(').trim_end_matches(')');
    let name = path.rsplit('/').next().unwrap_or_default();
    list.split_whitespace().any(|known| known == name)
}

/// Whether the program acts on another machine. The system's own program needs a flag for that. A
/// script of the user's that merely has such a name only needs to learn its node.
fn is_aimed_at_node(program: &str, arguments: &[String]) -> bool {
    let is_system_program = match program.rsplit_once('/') {
        Some((folder, _)) => SYSTEM_FOLDERS.contains(&folder),
        None => true,
    };
    let names_other_machine = |word: &String| {
        if is_system_program {
            REMOTE_HOST_FLAGS.iter().any(|flag| word.starts_with(flag))
        } else {
            // Any variable of a shell may hold the node's name.
            [NODE, ADDRESS, "$"].iter().any(|sign| word.contains(sign))
        }
    };
    arguments.iter().any(names_other_machine)
        || which::which(program).is_ok_and(|file| reads_variables(&file))
}

/// The words from the real program on. Before it may come wrappers, with their flags, assignments,
/// times and signal names, as in `timeout -s KILL 5m env A=1 reboot`.
fn skip_wrappers(mut words: &[String]) -> &[String] {
    while let Some((word, rest)) = words.split_first() {
        let is_flag_or_time =
            word.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        let is_signal_name = word.bytes().all(|byte| byte.is_ascii_uppercase());
        if WRAPPER_FLAGS_WITH_VALUE.contains(&word.as_str()) {
            words = rest.get(1..).unwrap_or_default();
        } else if is_flag_or_time
            || is_signal_name
            || is_assignment(word)
            || is_one_of(WRAPPERS, word)
        {
            words = rest;
        } else {
            break;
        }
    }
    words
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| !name.contains(['/', '-']))
}

/// Splits a shell's script at each `;`, `&`, `|` and line break outside quotes. The split stops at a
/// here-document, whose lines are another program's input.
fn split_into_simple_commands(script: &str) -> Vec<&str> {
    let script = script.split("<<").next().unwrap_or_default();
    let mut open_quote = None;
    let mut is_escaped = false;
    let is_separator = |character: char| {
        match (open_quote, character) {
            _ if is_escaped => is_escaped = false,
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '"' | '\'') => open_quote = Some(character),
            (None, ';' | '&' | '|' | '\n') => return true,
            (Some(quote), _) if quote == character => open_quote = None,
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
            assert_eq!(program_that_changes_this_machine(&command).as_deref(), expected, "{line}");
        }
    }
}
