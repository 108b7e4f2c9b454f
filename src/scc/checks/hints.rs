//! The hint that goes with the fix of a refused workload.

use crate::psa::pod::Pod;
use crate::scc::checks::context::{Assessment, CheckContext};
use crate::scc::fixes::chart_scc::ChartScc;
use crate::scc::fixes::edited_pod::Caveat;
use crate::scc::fixes::grant::Grant;
use crate::scc::fixes::grantee::Remedy;
use crate::scc::options::Preference;
use crate::words;

pub fn without_fix(context: &CheckContext<'_>) -> String {
    match context.preference {
        Some(Preference::Workload) => {
            "No edit of the workload would keep its function. Remove what it can do without, or check with neither --fix nor --scc to get a grant."
        }
        _ => "No one fix was admitted on every version. Check one version at a time, or remove what it can do without.",
    }
    .into()
}

pub fn withheld(context: &CheckContext<'_>, assessment: &Assessment<'_>) -> String {
    let workload = assessment.workload;
    let account = workload.pod.service_account();
    let others =
        words::list(context.others_of_account(workload).map(|other| other.workload.object_ref()));
    let reach = if others.is_empty() { "every pod that names no account" } else { &others };
    format!(
        "They need an SCC, and a grant to service account {account} would also reach {reach}. Give them an account of their own, and check again. To grant it to {account}:"
    )
}

pub fn of_remedy(assessment: &Assessment<'_>, remedy: &Remedy<'_>) -> Vec<String> {
    let workload = assessment.workload;
    let workload_fix = &remedy.fix;
    let pod = &workload_fix.edited.pod;
    let present = workload.pod.service_account();
    let account = remedy.own_account().map_or(present, |account| &account.name);
    let admission = assessment
        .each()
        .find(|(_, result)| result.refuses())
        .map(|(admission, _)| workload_fix.admission(admission));
    let validation = admission
        .as_ref()
        .and_then(|admission| Some(admission.validation(admission.admit(pod).admitting_scc()?)));
    let mut sentences = vec![match &workload_fix.grant {
        None => format!(
            "With this change {} admits them, and nothing is granted.",
            validation
                .filter(|_| assessment.admissions.len() == 1)
                .map_or("each version", |it| &it.scc.name)
        ),
        Some(Grant::Default(scc)) => format!(
            "Let service account {account} use {scc}, the narrowest default SCC that admits them."
        ),
        Some(Grant::Chart(chart)) => of_chart_scc(chart, account),
        Some(Grant::Custom(..)) => format!(
            "No default SCC short of privileged admits them. This one allows just what they use, to service account {account} alone."
        ),
    }];
    if remedy.own_account().is_some() {
        sentences.push(format!(
            "That is a new account, so that no other pod gains the SCC. It has all that {present} has in the cluster."
        ));
    }
    if let Some(owner) = workload.metadata.controller()
        && workload.is_operated()
        && workload_fix.grant.is_some()
    {
        sentences
            .push(format!("{} {} would undo an edit of the workload.", owner.kind, owner.name));
    }
    sentences.extend(workload_fix.edited.advice());
    if validation.is_some_and(|validation| validation.uids().is_none()) {
        let filled = validation.map(|validation| validation.fill(pod));
        sentences.extend(filled.as_ref().and_then(user_of_image).map(String::from));
    }
    if workload_fix.grant.is_none() {
        return sentences;
    }
    let gets_uid =
        validation.is_some_and(|it| it.uids().is_some()) && pod.uids().any(|uid| uid.is_none());
    if gets_uid && !workload_fix.edited.caveats.contains(&Caveat::AnyUid) {
        sentences.push(
            "The SCC assigns a UID. If the image needs root, set runAsUser to 0 and check again."
                .into(),
        );
    }
    if pod.mounts_host_paths() && is_confined_by_selinux(pod) {
        sentences.push("SELinux still denies most of the host's files, even to root: a hostPath is not relabelled. If the pods need those, set seLinuxOptions.type, such as spc_t, and check again.".into());
    }
    if workload.hook().is_some_and(|hook| hook.runs_without_release()) {
        sentences.push("This hook runs without the release's ordinary objects, so its grant is a hook too, of a lower weight.".into());
    }
    sentences
}

/// What the image must bear, where neither the pod nor its SCC gives a container a UID.
fn user_of_image(filled: &Pod) -> Option<&'static str> {
    let scopes = filled.containers().map(|(scope, _)| scope);
    let without_uid =
        scopes.filter(|scope| filled.effective(*scope, |context| context.run_as_user).is_none());
    let must_not_be_root = |scope| {
        filled.effective(scope, |context| context.run_as_non_root).is_some_and(|(_, is_set)| is_set)
    };
    Some(if without_uid.map(must_not_be_root).max()? {
        "That SCC assigns no UID, so they start only if the image names a numeric user other than root. If it does not, set runAsUser."
    } else {
        "That SCC assigns no UID, so they run as the image's user, which may be root."
    })
}

fn of_chart_scc(chart: &ChartScc, account: &str) -> String {
    let name = &chart.scc.name;
    let fields = words::list(chart.edits.iter().map(|edit| &edit.path));
    match (chart.edits.is_empty(), chart.needs_binding) {
        (true, _) => format!(
            "Let service account {account} use {name}, which the input brings. If a grant there was meant for it, correct that instead."
        ),
        (false, true) => format!(
            "Correct {fields} in {name}, which the input brings, and let service account {account} use it."
        ),
        (false, false) => format!(
            "Correct {fields} in {name}, which the input brings. That holds for all who may use it."
        ),
    }
}

/// Whether some container runs as `container_t`.
fn is_confined_by_selinux(pod: &Pod) -> bool {
    pod.containers().any(|(scope, container)| {
        let label = pod.effective(scope, |it| it.se_linux_options.as_deref());
        !container.security_context.privileged && label.is_none_or(|(_, label)| label.is_ordinary())
    })
}
