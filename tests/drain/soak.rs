//! Seeded mixes of faults. For a long run:
//!
//! `SAFEOPS_SOAK_SEEDS=0..200 cargo test --test drain soak -- --nocapture`

use std::sync::Mutex;

use crate::faults::Shop;
use crate::support::*;

/// Drains through random faults. Returns that run's exit status, and the command that followed it.
fn run(seed: u64) -> (i32, &'static str) {
    let shop = Shop::open(Lab::shared());
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    let proxy = shop.user.proxy(move |call| random_fault(&mut random.lock().unwrap(), call, 1));
    let bare = format!("{} --ignore-daemonsets", shop.node);
    let line = if seed.is_multiple_of(3) { shop.line() } else { bare };
    let command = drain_through(&proxy, &line);
    let output = if seed % 4 < 2 { shop.run_beside_rival(command) } else { command.run() };
    shop.assert_unharmed(&output);
    if seed.is_multiple_of(2) {
        shop.assert_finishes(drain_as(&shop.user, &line));
        return (output.code, "rerun");
    }
    drain_as(&shop.user, &format!("{} --undo --settle 100ms", shop.node)).run().expect_code(0);
    assert_in_service(&shop.scope, &shop.node);
    assert_only_replicas(&shop.scope, "cart", 1);
    assert_only_replicas(&shop.scope, "web", 3);
    assert_eq!(["cart", "web"].map(|app| shop.least_ready(app).min(2)), [1, 2], "{output}");
    (output.code, "undo")
}

#[test]
fn no_mix_of_faults_does_harm() {
    soak(0..8, run);
}
