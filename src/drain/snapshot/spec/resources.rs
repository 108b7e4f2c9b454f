//! What a whole pod requests and is limited to.

use super::{Amounts, PodSpec, Resources};
use crate::k8s::Quantity;

impl PodSpec {
    /// What the scheduler and quotas count for the whole pod.
    pub fn requests(&self) -> Amounts {
        let mut total = self.of_containers(|resources| &resources.requests);
        // Pod-level requests win. Pod-level limits stand in where no container asks.
        total.default_to(&self.resources.limits);
        total.replace_with(&self.resources.requests);
        total.add(&self.overhead);
        total
    }

    pub fn limits(&self) -> Amounts {
        let mut total = self.of_containers(|resources| &resources.limits);
        total.replace_with(&self.resources.limits);
        let limited = self.overhead.iter().filter(|(name, _)| total.get(name) != Quantity::ZERO);
        total.add(&limited.map(|(name, amount)| (name.clone(), amount)).collect());
        total
    }

    /// The most that runs at once: containers with all sidecars, or an init container with the
    /// sidecars declared before it.
    fn of_containers(&self, pick: fn(&Resources) -> &Amounts) -> Amounts {
        let (mut running, mut peak) = (Amounts::default(), Amounts::default());
        for container in &self.init_containers {
            let mut during = running.clone();
            during.add(pick(&container.resources));
            peak.raise_to(&during);
            if container.restart_policy == "Always" {
                running = during;
            }
        }
        self.containers.iter().for_each(|container| running.add(pick(&container.resources)));
        running.raise_to(&peak);
        running
    }
}
