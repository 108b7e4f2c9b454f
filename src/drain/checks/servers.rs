//! Servers that only an operator replaces, such as the NFS server of a shared volume.

use super::CheckContext;
use crate::drain::ids;
use crate::drain::snapshot::OwnerKind;
use crate::report::{Finding, Severity};

pub(super) fn check(context: &mut CheckContext<'_, '_>) {
    let services = &context.planner.services;
    let servers = &context.cluster.workloads.servers;
    for workload_plan in &context.plan.workloads {
        if !matches!(workload_plan.workload_ref.owner_kind, OwnerKind::Custom(_)) {
            continue;
        }
        // An operator's pods with peers are judged together with those.
        let mut pods = workload_plan.pods().filter(|pod| {
            pod.is_ready() && servers.contains(&pod.uid) && context.plan.peers.of(pod).is_none()
        });
        let alone = pods.find_map(|pod| {
            let mut own = services.selecting(pod).into_iter();
            Some((pod, own.find(|service| services.ready_endpoints(service, None) == 1)?))
        });
        let Some((pod, service)) = alone else { continue };
        let message = format!(
            "{} is the only ready pod of Service {}. Whatever uses that, such as a shared volume, \
             stalls until the pod is replaced.",
            pod.name, service.metadata.name
        );
        let finding = Finding::new(ids::SINGLE_REPLICA, Severity::Warning, message);
        context
            .findings
            .push(finding.on(workload_plan.workload_ref.object()).related([pod.object()]));
    }
}
