//! Seeded mixes of faults, and the loop over seeds.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use crate::wait::lock;
use crate::{Action, Request, Signal};

const AT_ONCE: usize = 4;

/// For a proxy. One write in `rarity` times eight stops the run: a kill, Ctrl-C or a 401.
pub fn random_fault(random: &mut fastrand::Rng, request: &Request, rarity: u8) -> Action {
    let soon = Duration::from_millis(random.u64(..800));
    match (random.u8(..100), request.is_watch(), request.is_write()) {
        (0..5, ..) => Action::Drop,
        (5..10, ..) => Action::Fail([500, 502, 503, 504][random.usize(..4)]),
        (10..13, ..) => Action::Throttle(1),
        (13..40, true, _) => Action::ExpireAfter(soon),
        (40..70, true, _) => Action::CutAfter(soon),
        (13..30, _, true) => Action::LoseReply,
        (30..42, _, true) if random.u8(..rarity) > 0 => Action::Pass,
        (30..33, _, true) => Action::KillBefore,
        (33..36, _, true) => Action::KillAfter,
        (36..39, _, true) => Action::Fail(401),
        (39..42, _, true) => {
            request.signal(Signal::SIGINT);
            Action::Pass
        }
        _ => Action::Pass,
    }
}

/// Runs the seeds of `SAFEOPS_SOAK_SEEDS=FROM..TO`, or else these, and prints how they ended.
pub fn soak<T: Debug + Ord + Send + 'static>(seeds: Range<u64>, run: fn(u64) -> T) {
    let seeds = std::env::var("SAFEOPS_SOAK_SEEDS").map_or(seeds, |text| {
        let (from, to) = text.split_once("..").expect("SAFEOPS_SOAK_SEEDS is FROM..TO");
        from.parse().expect("a first seed")..to.parse().expect("a last seed")
    });
    let queue = Mutex::new(seeds.clone());
    let endings = Mutex::new(BTreeMap::<T, usize>::new());
    let next = || lock(&queue).next();
    std::thread::scope(|threads| {
        for _ in 0..AT_ONCE {
            threads.spawn(|| {
                while let Some(seed) = next() {
                    let named = std::thread::Builder::new().name(format!("seed {seed}"));
                    let ending = named.spawn(move || run(seed)).expect("a thread").join();
                    *lock(&endings).entry(ending.expect("a seed failed")).or_default() += 1;
                }
            });
        }
    });
    println!("seeds {seeds:?}: runs by exit status and sequel: {:?}", lock(&endings));
}
