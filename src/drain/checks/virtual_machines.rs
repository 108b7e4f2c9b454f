//! KubeVirt's virtual machines that would not migrate when their pod is removed.

use super::found::Findings;
use super::single_replica::downtime;
use super::{CheckContext, Question};
use crate::drain::ids;
use crate::drain::options::Removal;
use crate::drain::snapshot::{OnEviction, VirtualMachineInstance};
use crate::report::{Finding, Severity};

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let options = context.planner.options;
    let mut findings = Findings::default();
    for workload in &context.plan.workloads {
        let removed = workload.pods().find(|pod| pod.is_active() && !options.leaves_to_taint(pod));
        let Some(pod) = removed else { continue };
        match context.cluster.virtual_machine(pod) {
            Ok(Some(machine)) => {
                if let Some(finding) = does_not_migrate(machine, options.removal, context.question)
                {
                    findings
                        .add(finding.on(workload.workload_ref.object()).related([pod.object()]));
                }
            }
            Ok(None) => {}
            Err(gap) => findings.unchecked.gap("that virtual machines can migrate", gap),
        }
    }
    findings
}

fn does_not_migrate(
    machine: &VirtualMachineInstance,
    removal: Removal,
    question: Question<'_>,
) -> Option<Finding> {
    let shut_down =
        |cause: &str| downtime(format!("{cause}, so the virtual machine is shut down."), question);
    if removal == Removal::Delete {
        return Some(shut_down("Only an eviction starts a migration"));
    }
    let cause = match machine.not_migratable() {
        Some(condition) => format!("It cannot migrate ({})", condition.reason),
        None => "Its evictionStrategy asks for no migration".into(),
    };
    match machine.on_eviction() {
        OnEviction::Moves => None,
        OnEviction::ShutsDown => Some(shut_down(&cause)),
        OnEviction::Denied => {
            let message = format!(
                "{cause} and its evictionStrategy is LiveMigrate, so KubeVirt denies the eviction \
                 for good."
            );
            let finding = Finding::new(ids::EVICTION_REFUSED, Severity::Error, message);
            Some(finding.hint("Stop the virtual machine first."))
        }
    }
}
