//! `drain`: will it finish, and will everything come back? Then the drain itself.
//!
//! The use cases are [`check`], [`drain`] and [`undo()`], and those that `audit`, `roll` and `protect`
//! build on.
//! docs/architecture.md follows one drain through the private modules.

mod checks;
mod error;
mod etcd;
mod events;
mod execute;
mod findings;
pub mod ids;
mod joining;
mod limit_range;
mod maintenance;
mod operators;
mod options;
mod pdb;
mod plan;
mod pod_facts;
mod policy;
mod preflight;
pub mod protection;
mod quota;
mod run;
#[cfg(test)]
mod sample;
mod scheduler;
mod services;
mod settle_timer;
mod snapshot;
mod undo;
mod view;
mod writes;

// The use cases of the subcommand, and their types.
pub use error::Error;
pub use events::{Activity, Event, Observer, ProgressLine, Silent};
pub use options::{Completion, Cordoning, DryRun, Mode, NodeAutoscaler, Options, Removal};
pub use preflight::{check, dry_run};
pub use run::{Consent, Ending, Prompt, Question, drain};
pub use snapshot::gather::{Error as GatherError, Targets};
pub use undo::undo;
pub use view::outcome::{NextCommands, report as outcome_report, with_check as outcome_with_check};

// The use case of an audit: the check of every workload.
pub use preflight::workloads;

// The use cases of a roll, and their types.
pub use etcd::{Host as EtcdHost, lost_majority as etcd_lost_majority};
pub use execute::{Joining, NodeOutcome, NodeResult, execute_shared, new_run};
pub use joining::{JoinCheck, check_joining};
pub use maintenance::{CordonError, cordon_node, uncordon_node, withdraw_pod};
pub use pod_facts::{Lifecycle, PodFacts, decode_pod};
pub use preflight::{Disruption, EachAlone, Gathered, Preflight, gather};
pub use settle_timer::SettleTimer;
pub use snapshot::gather::targets as find_targets;
pub use snapshot::record::{
    NodeRecord, OF_ROLL as ROLL_ANNOTATION, Record, Unreadable, read as read_record,
    write as write_record,
};
pub use snapshot::{Node, Pod, Service, Snapshot};
pub use undo::{restore_pods, undo_for_roll};
pub use view::missing_flags::advice as advise_missing_flags;
pub use writes::MANAGER as FIELD_MANAGER;
pub use writes::node_event::{NodeEvent, create as create_node_event};

// What `protect` uses besides those and `protection`.
pub use preflight::missing_rights;
pub use snapshot::record::OF_PROTECT as PROTECT_KEY;
pub use snapshot::{Condition, IntOrPercent, KARPENTER, Pdb};

// The models that tests/oracle compares with a real control plane.
pub use pdb::{Pdbs, Terms};
pub use plan::replacement::Replacements;
pub use policy::{Health, PdbState};
pub use scheduler::{Placement, Scheduler, SchedulingInput};
pub use snapshot::DryRuns;
pub use snapshot::gather::gather as gather_snapshot;

// The key of the record that tests/fuzz reads.
pub use snapshot::record::ON_NODE as DRAIN_ANNOTATION;
