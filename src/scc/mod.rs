//! Whether OpenShift and Pod Security admit a pod, why not, and the smallest fix.
//!
//! Other domains call [`pod_security::check`]: from a namespace's labels and a pod as JSON, it gives
//! the enforced level and the pod's violations of it.

pub mod field;
pub mod pod;
pub mod pod_security;
pub mod volume;
