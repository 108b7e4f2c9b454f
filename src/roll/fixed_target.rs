//! Recognizes a command that would act on one and the same machine, whichever node is drained.

use super::command::{NodeCommand, VARIABLE_PREFIX, reads_variables};
use super::error::Error;
use super::objects::Node;

/// Fails if the command cannot learn its node, and yet is aimed at a machine. That machine would be
/// rebooted while in service. `cluster` has all nodes, and `pool` those of the roll.
pub(super) fn refuse(command: &NodeCommand, cluster: &[Node], pool: &[Node]) -> Result<(), Error> {
    if can_learn_its_node(command) {
        return Ok(());
    }
    // A host may be written as in `root@HOST` or `node/HOST`.
    let words = command.words()[1..].iter().flat_map(|word| word.split_whitespace());
    let hosts: Vec<&str> = words
        .map(|word| word.rsplit('@').next().unwrap_or(word).trim_start_matches("node/"))
        .collect();
    for node in cluster {
        let is_named =
            hosts.iter().any(|host| node.name == *host || node.address.as_deref() == Some(*host));
        if is_named && pool.iter().any(|other| other.name != node.name) {
            return Err(Error::CommandNamesNode(node.name.clone()));
        }
    }
    let uses_ssh = command.program() == "ssh" || hosts.contains(&"ssh");
    if uses_ssh && pool.len() > 1 {
        return Err(Error::SshToOneMachine);
    }
    Ok(())
}

/// Whether the command has a placeholder, a shell's variable, or a script that reads our variables.
fn can_learn_its_node(command: &NodeCommand) -> bool {
    let may_hold_node = |word: &String| {
        // A script that is an interpreter's argument need not be executable.
        let file = which::which(word).unwrap_or_else(|_| word.into());
        word.contains('$') || word.contains(VARIABLE_PREFIX) || reads_variables(&file)
    };
    command.has_placeholder() || command.words().iter().any(may_hold_node)
}
