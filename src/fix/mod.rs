//! Fixes become objects. [`apply`] sends them, [`write`] edits the files, and [`rewrite`] prints
//! them within the input.

mod annotation;
pub(crate) mod apply;
mod conceal;
mod correct;
mod diff;
mod locate;
mod manager;
mod observer;
mod originals;
mod remediation;
mod resolve;
pub(crate) mod rewrite;
pub(crate) mod write;

pub(crate) use annotation::accept_annotated;
pub(crate) use locate::{locate, main_location};
pub(crate) use observer::{Answer, Observer, Prompt};
pub(crate) use remediation::{Action, ObjectFix, Remediation};
pub(crate) use resolve::ResolvedReport;
