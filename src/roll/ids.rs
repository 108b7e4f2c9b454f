//! The findings of a roll. The findings on a node's drain are in `drain::ids`.

crate::report::findings! {
    MAX_UNAVAILABLE_REACHED = "max-unavailable-reached" {
        meaning: "Nodes of the pool that are down or cordoned already use up --max-unavailable, so no other node can start.",
        fix: "Repair or uncordon them, raise --max-unavailable, or leave them out of the pool.",
    }
    NODE_SKIPPED = "node-skipped" {
        meaning: "A node was not rolled. It is an error where the node cannot be drained, and a note where it has been deleted.",
        fix: "Remove what blocks its drain. The same roll then tries only the nodes that it skipped.",
    }
    COMMAND_MAY_RUN = "command-may-run" {
        meaning: "A run on another machine went silent during a node's command, and the node has not rebooted since. That command may still be running, so the roll is not resumed.",
        fix: "Resume on that machine, which can see the command. Or allow this finding once you know that the command has ended.",
    }
    COMMAND_FAILED = "command-failed" {
        meaning: "A roll's command failed on a node, or did not end within --wait-timeout. The node stays cordoned.",
        fix: "Read the command's output and remove the cause. The same roll then runs the command on that node again.",
    }
    NODE_NOT_BACK = "node-not-back" {
        meaning: "After a roll's command, a node did not reboot, get replaced or become Ready with its DaemonSet pods within --wait-timeout, and stays cordoned. Or it rebooted only after the roll had put it back in service.",
        fix: "Repair the node, then run the same roll again. For a command that reboots late, add --resume --wait reboot.",
    }
    CHECK_FAILED = "check-failed" {
        meaning: "The command of --check did not succeed within --wait-timeout, before a node or after the last. No further node was started.",
        fix: "Remove the cause, then run the same roll again.",
    }
    DAEMON_SET_IN_SERVICE = "daemonset-in-service" {
        meaning: "The server refused to let a roll mark a node's DaemonSet pods not ready, so their Services sent them requests during the command.",
        fix: "Grant patch on pods/status, which the safeops-drain profile has in its step settle.",
    }
    SOAK_FAILED = "soak-failed" {
        meaning: "A node or a workload became unhealthy during --soak. The node is cordoned again.",
        fix: "Find out whether the maintenance caused it. Once it is healthy, the same roll soaks the node again. Allow the finding for a workload that is known to be unsteady.",
    }
    ROLL_STOPPED = "roll-stopped" {
        meaning: "A roll was interrupted, was asked to stop, came to the time of --until, could not write to a node, or was taken over by another run.",
        fix: "Run the same roll again to go on, or add --undo to abandon it.",
    }
}
