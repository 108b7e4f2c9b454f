//! Bad arguments and unreadable records get a clear error, before any write.

use crate::support::*;

#[test]
fn bad_input_changes_nothing() {
    let pool = Pool::new(Lab::shared(), 3, |_, _| {});
    let [good, no_address, newer] = &pool.names[..] else { unreachable!() };
    pool.scope.patch("Node", good, json!({"metadata": {"labels": {"zone": "x"}}}));
    let flag = json!({"addresses": [{"type": "InternalIP", "address": "-oProxyCommand=id"}]});
    pool.scope.patch_status("Node", no_address, flag);
    pool.scope.patch(
        "Node",
        newer,
        json!({"metadata": {"annotations": {RECORD: r#"{"version":3}"#}}}),
    );
    let user = pool.scope.lab().admin();
    for (line, cause) in [
        (format!("{good} --ignore-daemonsets"), "there is no command".to_owned()),
        (format!("{good} --"), "there is no command".into()),
        ("-- true".into(), "required".into()),
        ("-l a=b echo hi".into(), "put -- before them".into()),
        (format!("{good} -- echo {{nod}}"), "Did you mean {node}?".into()),
        (format!("{good} -- echo {{host}}"), "Did you mean {node}?".into()),
        (format!("{good} -- echo root@{no_address}"), format!("the command names {no_address}")),
        (format!("{good} {no_address} -- echo {good}"), format!("the command names {good}")),
        (format!("{good} {no_address} -- echo ssh jump reboot"), "reach the same machine".into()),
        ("-l no=such -- true".into(), "no node matches".into()),
        (format!("{good}x -- true"), format!("Did you mean {good}?")),
        (format!("{good} -- no-such-program"), "there is no program \"no-such-program\"".into()),
        (format!("{good} --max-unavailable 0% -- true"), "from 1% to 100%".into()),
        (format!("{good} {no_address} --by zone -- true"), format!("and {no_address} lacks it")),
        (
            format!("{good} {no_address} -- echo {{address}}"),
            format!("no usable address on {no_address}"),
        ),
        (format!("{good} --pod-selector app=x -- true"), "drains each node whole".into()),
        (format!("{good} --wait replacement -- true"), "there is no -l".into()),
        (format!("{good} -o junit -- true"), "the command would not run".into()),
        (format!("{good} --until tomorrow -- true"), "write a duration such as 2h".into()),
        (format!("{good} --until 2020-01-01T00:00:00Z -- true"), "that time has passed".into()),
        (format!("{good} --check= -- true"), "--check is empty".into()),
        (format!("{good} --check='x -- true"), "a quote that is not closed".into()),
        (format!("{good} --check=x{{node}} -- true"), "are not filled in".into()),
        (format!("{good} --check=no-such-check -- true"), "no program \"no-such-check\"".into()),
        (format!("{good} --resume -- true"), "none holds these nodes".into()),
        (format!("{good} --stop --undo"), "cannot be used with".into()),
        (format!("{good} --stop --offline"), "--stop changes a cluster".into()),
        ("--stop".into(), "required".into()),
        (format!("{good} {newer} -- true"), "has version 3, from a newer release".into()),
        (format!("{newer} --undo"), "has version 3, from a newer release".into()),
    ] {
        let output = user.cmd(PLUGIN).arg("roll").args(line.split(' ')).run().expect_code(2);
        assert!(output.stderr.contains(&cause), "{line}\n{output}");
    }
    assert_eq!(user.writes().len(), 0);
}
