//! The prompt and the progress display, in a real terminal of 80 columns.

use crate::support::*;

/// Types the drain's command line, and returns the terminal and its screen once `prompt` shows.
fn start(scope: &Scope<'static>, line: &str, prompt: &str) -> (Terminal, String) {
    let lab = scope.lab();
    let terminal = Terminal::open(|| lab.cmd("tmux").env("PLUGIN", PLUGIN), 80, "sh");
    let screen =
        terminal.expect(&[&format!("$PLUGIN drain {line}; echo exit=$?"), "Enter"], prompt);
    (terminal, screen)
}

#[test]
#[ignore = "needs tmux"]
fn a_warning_is_confirmed_and_the_board_shows_what_is_awaited() {
    let (scope, node_a, _) = two_nodes("tty");
    scope.run_on(scope.deployment("web", 2), &node_a);
    scope.behave(Behaviour::never_ready());

    for keys in [&["Enter"][..], &["no way", "Enter"], &["kubectl get deploy", "Enter"]] {
        let (declined, _) = start(&scope, &node_a, "[y/N]");
        assert!(declined.expect(keys, "exit=1").contains("Nothing was changed."));
        assert_in_service(&scope, &node_a);
    }

    let (terminal, _) = start(&scope, &node_a, "[y/N]");
    println!("{}", terminal.expect(&["y", "Enter"], "last replica held:"));
    scope.behave(Behaviour::default());
    assert!(!terminal.expect(&[], "exit=0").contains("last replica held:"));
}

#[test]
#[ignore = "needs tmux"]
fn the_confirmation_offers_a_surge_and_is_asked_once() {
    let (scope, node_a, _) = two_nodes("offer");
    let mut cart = scope.deployment("cart", 1);
    cart["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
    // The answer covers this one too, which no surge can help.
    scope.run_all_on(vec![cart, scope.stateful_set("db", 1)], &node_a);
    let pods = scope.record("Pod");
    let (terminal, screen) = start(&scope, &node_a, "Yes, with the downtime");
    println!("{screen}");
    terminal.expect(&["1", "Enter"], "exit=0");
    assert_eq!((pods.least_ready("cart"), scope.pods_on(&node_a).len()), (1, 0));
}

#[test]
#[ignore = "needs tmux"]
fn ctrl_c_at_the_prompt_changes_nothing() {
    let (scope, node_a) = crate::surge::cart_under_zero_budget("leave");
    let (terminal, _) = start(&scope, &node_a, "which passes every check?");
    terminal.expect(&["C-c"], "$");
    terminal.expect(&["echo then=$?", "Enter"], "=130");
    assert_in_service(&scope, &node_a);
}
