//! What a whole pod requests and is limited to.

use super::{PodSpec, Resources};
use crate::drain::snapshot::Amounts;
use crate::k8s::Quantity;

impl PodSpec {
    /// What the scheduler and quotas count for the whole pod.
    pub fn requests(&self) -> Amounts {
        let mut total = self.peak_of_containers(|resources| &resources.requests);
        // Pod-level requests win. Pod-level limits stand in where no container asks.
        total.default_to(&self.resources.limits);
        total.replace_with(&self.resources.requests);
        total.add(&self.overhead);
        total
    }

    /// The limits that quotas count for the whole pod. Overhead adds only to a resource that is
    /// limited.
    pub fn limits(&self) -> Amounts {
        let mut total = self.peak_of_containers(|resources| &resources.limits);
        total.replace_with(&self.resources.limits);
        let limited = self.overhead.iter().filter(|(name, _)| total.get(name) != Quantity::ZERO);
        total.add(&limited.map(|(name, amount)| (name.clone(), amount)).collect());
        total
    }

    /// The most that runs at once: containers with all sidecars, or an init container with the
    /// sidecars declared before it.
    fn peak_of_containers(&self, pick: fn(&Resources) -> &Amounts) -> Amounts {
        let mut running = Amounts::default();
        let mut peak = Amounts::default();
        for container in &self.init_containers {
            let mut during = running.clone();
            during.add(pick(&container.resources));
            peak.raise_to(&during);
            if container.is_sidecar() {
                running = during;
            }
        }
        for container in &self.containers {
            running.add(pick(&container.resources));
        }
        running.raise_to(&peak);
        running
    }
}
