//! The Pod Security verdict beside that of the real API server.

use crate::random;
use crate::support::*;

#[test]
fn random_pods_get_the_servers_verdict_at_each_level() {
    let lab = Lab::shared();
    let labels = [
        ("privileged", "latest"),
        ("baseline", "latest"),
        ("restricted", "latest"),
        ("baseline", "v1.26"),
        ("restricted", "v1.22"),
    ];
    for (level, version) in labels {
        let scope = lab.scope("psa");
        let labels = json!({"pod-security.kubernetes.io/enforce": level, "pod-security.kubernetes.io/enforce-version": version});
        lab.patch("Namespace", "", scope.namespace(), json!({"metadata": {"labels": labels}}));
        let pod =
            |seed: u64| scope.object("v1", "Pod", &format!("p{seed}"), random::pod_spec(seed));
        // A server drops a field that it does not know.
        let knows_app_armor = lab.minor_version() >= 30;
        let is_known =
            |pod: &Value| knows_app_armor || !pod.to_string().contains("appArmorProfile");
        let pods: Vec<Value> = (0..300).map(pod).filter(is_known).collect();
        let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", scope.namespace());
        let is_refused = |pod: &Value| {
            let reply = lab.request("POST", &path, Some(pod));
            assert!(
                reply.is_success() || text(&reply.body["message"]).contains("violates PodSecurity"),
                "{}",
                reply.body
            );
            !reply.is_success()
        };
        if level != "privileged" {
            let mut probe = pod(0);
            probe["spec"]["hostPID"] = json!(true);
            wait_until("the label is enforced", || is_refused(&probe));
        }

        let list = json!({"apiVersion": "v1", "kind": "List", "items": pods}).to_string();
        let flags = ["scc-fit", "-f", "-", "--live", "-o", "json", "-n", scope.namespace()];
        let report = lab.cmd(PLUGIN).args(flags).stdin(list).run().json();
        let errors = elements(&report["findings"])
            .iter()
            .filter(|finding| finding["id"] == "pod-security-refused");
        let ours: Vec<&str> = errors.map(|finding| text(&finding["object"]["name"])).collect();
        let theirs: Vec<&str> = pods.iter().filter(|pod| is_refused(pod)).map(name_of).collect();
        assert_eq!(ours, theirs, "{level} {version}");
        assert!(
            level == "privileged" || (30..270).contains(&theirs.len()),
            "{} refused",
            theirs.len()
        );

        let order = |level: &str| {
            ["privileged", "baseline", "restricted"].iter().position(|known| *known == level)
        };
        // `podSecurityLevel` goes by the server's version of the standards, not by the label's.
        if version != "latest" {
            continue;
        }
        for entry in elements(&report["workloads"]) {
            let is_below = order(text(&entry["podSecurityLevel"])) < order(level);
            assert_eq!(is_below, theirs.contains(&text(&entry["name"])), "{entry}");
        }
    }
}
