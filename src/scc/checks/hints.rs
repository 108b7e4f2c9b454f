//! The hint that goes with the fix of a refused workload. In its sentences, "they" are the pods.

use super::context::CheckContext;
use crate::psa::Pod;
use crate::scc::admission::{Assessment, Validator};
use crate::scc::fixes::{Caveat, ChartScc, EditedPod, Grant, Remedy};
use crate::scc::options::Preference;
use crate::scc::snapshot::Workload;
use crate::words;

/// The hint for a workload for which no fix was found.
pub(crate) fn explain_missing_fix(context: &CheckContext<'_>) -> &'static str {
    if context.preference == Some(Preference::Workload) {
        "No edit of the workload would keep its function. Remove what it can do without, or check with neither --fix nor --scc to get a grant."
    } else {
        "No one fix was admitted on every version. Check one version at a time, or remove what it can do without."
    }
}

/// The hint for a grant that is withheld because the account is shared. A command follows it.
pub(crate) fn explain_withheld_grant(context: &CheckContext<'_>, workload: &Workload) -> String {
    let account = workload.pod.service_account();
    let others: Vec<_> = context.account_users.sharing_with(workload).collect();
    let reach = if !others.is_empty() {
        words::list(others.iter().map(|other| other.workload.object_ref()))
    } else if account == "default" {
        "every pod that names no account".into()
    } else {
        "any workload of that account that you may not list".into()
    };
    format!(
        "They need an SCC, and a grant to service account {account} would also reach {reach}. Give them an account of their own, and check again. To grant it to {account}:"
    )
}

/// Sentences on what a remedy does, and on what it asks of the image.
pub(crate) fn explain_remedy(assessment: &Assessment<'_>, remedy: &Remedy<'_>) -> Vec<String> {
    let workload = assessment.workload;
    let edited = &remedy.fix.edited;
    let has_grant = remedy.fix.grant.is_some();
    let admitting = admitting_validator(assessment, remedy);

    let mut sentences = vec![summarise(assessment, remedy, admitting)];
    if remedy.new_account().is_some() {
        sentences.push(format!(
            "That is a new account, so that no other pod gains the SCC. It has all that {} has in the cluster.",
            workload.pod.service_account()
        ));
    }
    if has_grant
        && workload.is_owned_by_operator()
        && let Some(owner) = workload.metadata.controller()
    {
        sentences
            .push(format!("{} {} would undo an edit of the workload.", owner.kind, owner.name));
    }
    sentences.extend(edited.advice());
    if let Some(validator) = admitting
        && !validator.assigns_uid()
    {
        let admitted = validator.fill_defaults(&edited.pod);
        sentences.extend(explain_image_user(&admitted).map(String::from));
    }
    if has_grant {
        sentences.extend(cautions_for_grant(edited, admitting).into_iter().map(String::from));
    }
    sentences
}

/// The SCC that admits the fixed pod on the oldest version that refuses it now.
fn admitting_validator<'a>(
    assessment: &'a Assessment<'a>,
    remedy: &'a Remedy<'a>,
) -> Option<Validator<'a>> {
    let (refusing, _) = assessment.refusing().next()?;
    let admission = remedy.fix.admission_after(refusing);
    let scc = admission.admit(&remedy.fix.edited.pod).admitting_scc()?;
    Some(admission.validator(scc))
}

/// The first sentence of the hint: which SCC then admits the pods, and to whom it is granted.
fn summarise(
    assessment: &Assessment<'_>,
    remedy: &Remedy<'_>,
    admitting: Option<Validator<'_>>,
) -> String {
    let present_account = assessment.workload.pod.service_account();
    let account = remedy.new_account().map_or(present_account, |new| &new.name);
    match &remedy.fix.grant {
        None => {
            let admitter = match admitting {
                Some(validator) if assessment.admissions.len() == 1 => validator.scc.name.as_str(),
                _ => "each version",
            };
            format!("With this change {admitter} admits them, and nothing is granted.")
        }
        Some(Grant::Default(scc)) => format!(
            "Let service account {account} use {scc}, the narrowest default SCC that admits them."
        ),
        Some(Grant::Chart(chart)) => summarise_chart_scc(chart, account),
        Some(Grant::Custom { .. }) => format!(
            "No default SCC short of privileged admits them. This one allows just what they use, to service account {account} alone."
        ),
    }
}

fn summarise_chart_scc(chart: &ChartScc, account: &str) -> String {
    let name = &chart.scc.name;
    let fields = words::list(chart.edits.iter().map(|edit| &edit.path));
    if chart.edits.is_empty() {
        format!(
            "Let service account {account} use {name}, which the input brings. If a grant there was meant for it, correct that instead."
        )
    } else if chart.needs_binding {
        format!(
            "Correct {fields} in {name}, which the input brings, and let service account {account} use it."
        )
    } else {
        format!(
            "Correct {fields} in {name}, which the input brings. That holds for all who may use it."
        )
    }
}

/// A sentence on the image's user, if admission leaves some container without a UID.
fn explain_image_user(admitted: &Pod) -> Option<&'static str> {
    let without_uid: Vec<_> = admitted
        .containers()
        .map(|(scope, _)| scope)
        .filter(|scope| admitted.run_as_user(*scope).is_none())
        .collect();
    if without_uid.is_empty() {
        None
    } else if without_uid.iter().any(|scope| admitted.must_run_as_non_root(*scope)) {
        Some(
            "That SCC assigns no UID, so they start only if the image names a numeric user other than root. If it does not, set runAsUser.",
        )
    } else {
        Some("That SCC assigns no UID, so they run as the image's user, which may be root.")
    }
}

/// Sentences on what may still surprise the user once the grant is made.
fn cautions_for_grant(
    edited: &EditedPod<'_>,
    admitting: Option<Validator<'_>>,
) -> Vec<&'static str> {
    let pod = &edited.pod;
    let mut sentences = Vec::new();
    let gets_uid = admitting.is_some_and(Validator::assigns_uid) && pod.has_container_without_uid();
    if gets_uid && !edited.caveats.contains(&Caveat::AnyUid) {
        sentences.push(
            "The SCC assigns a UID. If the image needs root, set runAsUser to 0 and check again.",
        );
    }
    if pod.mounts_host_paths() && is_confined_by_selinux(pod) {
        sentences.push("SELinux still denies most of the host's files, even to root: a hostPath is not relabelled. If the pods need those, set seLinuxOptions.type, such as spc_t, and check again.");
    }
    if edited.workload.hook_without_release().is_some() {
        sentences.push("This hook runs without the release's ordinary objects, so its grant is a hook too, of a lower weight.");
    }
    sentences
}

/// Whether some container runs as `container_t`.
fn is_confined_by_selinux(pod: &Pod) -> bool {
    pod.containers().any(|(scope, container)| {
        let label = pod.effective(scope, |context| context.se_linux_options.as_deref());
        !container.security_context.privileged
            && label.is_none_or(|label| label.value.is_ordinary())
    })
}
