//! `drain`: will it finish, and will everything come back? Then the drain itself.
//!
//! [`preflight`], [`run`] and [`undo`] are the use cases. docs/architecture.md follows one drain
//! through the rest.

pub mod checks;
mod error;
pub mod etcd;
pub mod events;
pub mod execute;
mod findings;
pub mod ids;
mod joining;
mod limit_range;
mod maintenance;
pub mod operators;
pub mod options;
pub mod pdb;
pub mod plan;
mod pod_facts;
pub mod policy;
pub mod preflight;
mod quota;
pub mod run;
#[cfg(test)]
mod sample;
pub mod scheduler;
pub mod services;
pub mod settle_timer;
pub mod snapshot;
pub mod undo;
pub mod view;
pub mod writes;

pub use error::Error;
pub use preflight::check;

// The use cases of a roll, and their types.
pub use etcd::{Host as EtcdHost, lost_majority as etcd_lost_majority};
pub use events::{Activity, Event, Observer, ProgressLine, Silent};
pub use execute::{Joining, NodeOutcome, NodeResult, execute_shared, new_run};
pub use joining::{JoinCheck, check_joining};
pub use maintenance::{CordonError, cordon_node, uncordon_node, withdraw_pod};
pub use options::{DryRun, Options};
pub use pod_facts::{Lifecycle, PodFacts, decode_pod};
pub use preflight::together::{Disruption, EachAlone};
pub use preflight::{Gathered, Preflight, gather};
pub use settle_timer::SettleTimer;
pub use snapshot::gather::{Error as GatherError, Targets, targets as find_targets};
pub use snapshot::record::{
    NodeRecord, OF_ROLL as ROLL_ANNOTATION, Record, Unreadable, read as read_record,
    write as write_record,
};
pub use snapshot::{Node, Pod, Service, Snapshot};
pub use undo::{restore_pods, undo_for_roll};
pub use view::missing_flags::advice as advise_missing_flags;
pub use writes::MANAGER as FIELD_MANAGER;
pub use writes::node_event::{NodeEvent, create as create_node_event};
