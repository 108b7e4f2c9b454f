//! Finds the edits and the grant that get a refused pod admitted.
//!
//! `least_fix` chooses between editing the pod (`field_edits`) and granting an SCC: a default one,
//! the chart's own (`chart_scc`) or a new one (`custom_scc`). `grantee` then chooses the service
//! account that gets the grant, and `grant` writes its objects.

mod chart_scc;
mod custom_scc;
mod edited_pod;
mod field_edits;
mod grant;
mod grantee;
mod least_fix;

pub(crate) use chart_scc::{ChartScc, nearly_fitting_chart_sccs};
pub(crate) use edited_pod::{Caveat, EditedPod, PodEdit};
pub(crate) use field_edits::{harden, nearest_attempt};
pub(crate) use grant::Grant;
pub(crate) use grantee::{Grantee, Remedy, RemedyFinder};
pub(crate) use least_fix::{WorkloadFix, fix_by_editing, least_fix};
