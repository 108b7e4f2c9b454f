//! Fixes become objects. [`apply`] sends them, [`write`] edits the files, and [`rewrite`] prints
//! them within the input.

mod annotation;
pub mod apply;
mod conceal;
mod correct;
mod diff;
mod locate;
mod manager;
mod observer;
mod originals;
mod remediation;
mod resolve;
pub mod rewrite;
pub mod write;

pub use annotation::accept_annotated;
pub use locate::{locate, main_location};
pub use observer::{Answer, Observer, Prompt};
pub use remediation::{Action, ObjectFix, Remediation};
pub use resolve::ResolvedReport;
