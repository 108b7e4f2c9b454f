//! Seeded random clusters, judged by the drain's rules and then by the real scheduler and the real
//! disruption controller.
//!
//! For a long run, and to repeat one case:
//!
//! ```text
//! SAFEOPS_ORACLE_SEEDS=0..1000 cargo test --test oracle -- --nocapture
//! SAFEOPS_ORACLE_SEEDS=17..18 cargo test --test oracle placement
//! ```

mod loss;
mod pdb;
mod random;
mod scheduler;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use futures::FutureExt;
use kubectl_safeops::cluster::Source;
use kubectl_safeops::drain::{Snapshot, Targets, gather_snapshot};
use kubectl_safeops::manifest::Manifests;
use safeops_lab::Value;

const AT_ONCE: usize = 4;

/// The seeds that `SAFEOPS_ORACLE_SEEDS` names, or else the first `quick` ones.
fn seeds(quick: u64) -> Range<u64> {
    let Ok(text) = std::env::var("SAFEOPS_ORACLE_SEEDS") else { return 0..quick };
    let (from, to) = text.split_once("..").expect("SAFEOPS_ORACLE_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

/// Runs every case, and counts the outcomes that they name. Fails with all that disagree.
fn compare(
    seeds: Range<u64>,
    case: impl Fn(u64) -> Result<Vec<&'static str>, String> + Sync,
) -> BTreeMap<&'static str, usize> {
    let queue = Mutex::new(seeds.clone());
    let next = || queue.lock().unwrap().next();
    let results: Vec<_> = std::thread::scope(|threads| {
        let work = || std::iter::from_fn(next).map(|seed| (seed, case(seed))).collect::<Vec<_>>();
        let workers = [(); AT_ONCE].map(|()| threads.spawn(work));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let mut outcomes = BTreeMap::new();
    let mut disagreements = Vec::new();
    for (seed, result) in results {
        match result {
            Ok(names) => {
                for name in names {
                    *outcomes.entry(name).or_default() += 1;
                }
            }
            Err(how) => disagreements.push(format!("seed {seed}: {how}")),
        }
    }
    println!("seeds {seeds:?}: {} disagree; {outcomes:?}", disagreements.len());
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n\n"));
    outcomes
}

/// The snapshot of a dump that holds these objects.
fn read(objects: Vec<Value>) -> Snapshot {
    let source = Source { files: Some(Manifests::from_objects(objects)), server: None };
    gather_snapshot(&source, &Targets::Each).now_or_never().unwrap().unwrap().0
}
