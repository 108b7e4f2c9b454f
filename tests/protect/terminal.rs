//! The display and the command's terminal, in tmux.

use crate::support::*;

fn open() -> Terminal {
    Terminal::open(|| Lab::shared().cmd("tmux"), 80, "sh")
}

#[test]
#[ignore = "needs tmux"]
fn the_display_has_a_row_for_the_node_and_for_what_is_held_there() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    pool.scope.behave(Behaviour::never_ready());
    let terminal = open();
    let line = format!("{PLUGIN} {}", pool.args("").join(" "));
    terminal.expect(&[&line, "Enter"], "Protect 2 nodes?");
    assert!(pool.temporary_pdbs().is_empty());
    terminal.expect(&["y", "Enter"], "protecting 1 workload; Ctrl-C ends that");
    pool.scope.set_cordon(&pool.a, true);
    let screen = terminal.expect(&[], "/single waiting for a replacement to be ready");
    assert!(screen.contains("being drained; holding 1 workload"), "{screen}");
    let screen = terminal.expect(&["C-c"], "FEWEST");
    assert!(!screen.contains("Ctrl-C ends that"), "{screen}");
    pool.assert_nothing_is_left();
}

#[test]
#[ignore = "needs tmux"]
fn the_command_can_ask_on_the_terminal() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    let ask = "[ -t 1 ] && printf 'Upgrade now? ' && read answer </dev/tty && echo \"got $answer\"";
    let script = pool.scope.lab().file("upgrade.sh", ask);
    let terminal = open();
    let line = format!("{PLUGIN} {} -- sh {}", pool.args("--yes").join(" "), script.display());
    terminal.expect(&[&line, "Enter"], "Upgrade now?");
    let screen = terminal.expect(&["sure", "Enter"], "before any watched node was drained");
    assert!(screen.contains("got sure"), "{screen}");
}
