//! `scc-fit`, on files and on a real API server. OpenShift's admission does not run here: it is
//! matched by recordings of it.

mod chart;
mod custom_resources;
mod fixes;
mod input;
mod live;
mod operators;
mod pod_security;
mod post_renderer;
mod property;
mod random;
mod recordings;
mod rewrite;
mod rules;
mod support;
mod upstream;
