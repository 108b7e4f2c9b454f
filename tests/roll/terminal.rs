//! The display, in tmux.

use crate::support::*;

#[test]
#[ignore = "needs tmux"]
fn the_display_shows_each_node_in_flight_and_the_pool() {
    let pool = Pool::serving(Lab::shared(), 3);
    pool.end_with(&format!(
        "[ $1 = {} ] || exit 0; (read answer </dev/tty) 2>&- && exit 1; k annotate node $1 {POWER}=reboot",
        pool.names[0]
    ));
    let words = pool.args("--wait reboot");
    let line =
        shlex::try_join([PLUGIN].into_iter().chain(words.iter().map(String::as_str))).unwrap();
    let script = pool.scope.lab().file("roll.sh", &line);
    let terminal = Terminal::open(|| Lab::shared().cmd("tmux"), 80, "sh");
    let screen = terminal.expect(&[&format!("sh {}", script.display()), "Enter"], "Roll 3 nodes?");
    for text in ["3 nodes can be rolled", "Context: lab", "Program: sh, which runs on this machine"]
    {
        assert!(screen.contains(text), "{screen}");
    }
    assert_eq!(pool.phase(&pool.names[0]), "");
    terminal.expect(&["y", "Enter"], "done (1 of 3)");
    terminal.expect(&[], &format!("{} | ", pool.names[0]));
    wait_until("the second command has run", || pool.phase(&pool.names[1]) == "waiting");
    let screen = terminal.expect(&[], "for the node to reboot");
    assert!(screen.contains("1/3 about"), "{screen}");
    let screen = terminal.expect(&["C-c"], "run the same line again");
    assert!(!screen.contains("1/3 about"), "{screen}");
}
