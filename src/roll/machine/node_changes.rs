//! Notices the changes to Nodes that concern the roll as a whole: a reboot that comes after a node's
//! turn, a deletion that comes before it, and a new Node that can stand in for a deleted one.

use super::Roll;
use super::node_roll::{NodeRoll, Stage};
use crate::report::{Finding, Severity};
use crate::roll::command::NodeCommand;
use crate::roll::ids;
use crate::roll::objects::{Node, node_ref};
use crate::roll::options::Wait;
use crate::roll::pool;

impl Roll<'_> {
    /// Stops the roll if a node reboots after its Lease was taken to show that it had stayed up.
    /// With such a command, the Lease of no other node can be trusted either.
    pub(super) fn notice_late_reboots(&mut self) {
        for node in &mut self.nodes {
            if !node.notice_late_reboot(&self.cache) {
                continue;
            }
            self.has_given_up = true;
            let message = "It rebooted long after its command, when it was in service again.";
            let finding = Finding::new(ids::NODE_NOT_BACK, Severity::Error, message)
                .on(node_ref(node.current_name()))
                .hint("If the command schedules a reboot, go on with --resume --wait reboot.");
            self.findings.push(finding);
        }
    }

    /// Whether the command is known to do nothing, and every node that is back so far has stayed up.
    /// One node must be back first, since another tool may reboot a node once it is drained.
    pub(super) fn has_seen_command_reboot_nothing(&self) -> bool {
        let mut reboots = self.nodes.iter().filter_map(NodeRoll::has_come_back_rebooted).peekable();
        self.options.command.as_ref().is_some_and(NodeCommand::does_nothing)
            && reboots.peek().is_some()
            && reboots.all(|has_rebooted| !has_rebooted)
    }

    /// If the node at `index` was deleted after its command, finds a Node to stand in for it: one
    /// that is Ready, schedulable and in no roll.
    pub(super) fn find_replacement(&self, index: usize) -> Option<Node> {
        let old = &self.nodes[index];
        let is_returning = matches!(old.stage(), Stage::Returning(_)) && !old.is_writing_record();
        if !is_returning || !self.cache.is_current() || old.find_in(&self.cache).is_some() {
            return None;
        }
        let can_replace = |new: &&Node| {
            let matches_old = match self.options.wait {
                Wait::Replacement => pool::is_selected(new, &self.options.drain.targets),
                Wait::Ready | Wait::Reboot => new.name == *old.current_name(),
            };
            matches_old
                && !new.is_unavailable()
                && new.has_no_record()
                && self.nodes.iter().all(|known| *known.uid() != new.uid)
        };
        self.cache.nodes().find(can_replace).cloned()
    }

    /// A node that someone else deletes before its command has nothing left to roll. If its kubelet
    /// registers it again, it is pending again.
    pub(super) fn notice_deleted_nodes(&mut self) {
        if !self.cache.is_current() {
            return;
        }
        for index in 0..self.nodes.len() {
            let old = &self.nodes[index];
            let is_before_command = matches!(old.stage(), Stage::Pending | Stage::Deleted);
            if !is_before_command || old.is_writing_record() || old.find_in(&self.cache).is_some() {
                continue;
            }
            if let Some(new) = self.find_registered_again(old) {
                self.update_node(index, |node, context| node.enrol_again(&new, context));
            } else if old.is_pending() {
                self.update_node(index, NodeRoll::mark_deleted);
            }
        }
    }

    /// The new Node with the name of a deleted one. With `--wait replacement` such a Node is a new
    /// machine, which needs no command.
    fn find_registered_again(&self, old: &NodeRoll) -> Option<Node> {
        let new = self.cache.node(old.current_name())?;
        (new.has_no_record() && self.options.wait != Wait::Replacement).then(|| new.clone())
    }
}
