//! `scc-fit`, on files and on a real API server. OpenShift's admission does not run here: it is
//! matched by recordings of it.

mod input;
mod live;
mod pod_security;
mod property;
mod random;
mod recordings;
mod remedies;
mod rewrite;
mod rules;
mod support;
mod upstream;
