//! Each is a clear error before any write.

use crate::support::*;

#[test]
fn bad_input_changes_nothing() {
    let pool = Pool::new(Lab::shared(), 3, |_, _| {});
    let [a, b, c] = &pool.names[..] else { unreachable!() };
    pool.scope.patch("Node", a, json!({"metadata": {"labels": {"zone": "x"}}}));
    let flag = json!({"addresses": [{"type": "InternalIP", "address": "-oProxyCommand=id"}]});
    pool.scope.patch_status("Node", b, flag);
    pool.scope.patch("Node", c, json!({"metadata": {"annotations": {RECORD: r#"{"version":3}"#}}}));
    let user = pool.scope.lab().admin();
    for (line, cause) in [
        (format!("{a} --ignore-daemonsets"), "there is no command".to_owned()),
        (format!("{a} --"), "there is no command".into()),
        ("-- true".into(), "required".into()),
        ("-l a=b echo hi".into(), "put -- before them".into()),
        (format!("{a} -- echo {{nod}}"), "Did you mean {node}?".into()),
        ("-l no=such -- true".into(), "no node matches".into()),
        (format!("{a}x -- true"), format!("Did you mean {a}?")),
        (format!("{a} -- no-such-program"), "there is no program \"no-such-program\"".into()),
        (format!("{a} --max-unavailable 0% -- true"), "from 1% to 100%".into()),
        (format!("{a} {b} --by zone -- true"), format!("and {b} lacks it")),
        (format!("{a} {b} -- echo {{address}}"), format!("no usable address on {b}")),
        (format!("{a} --pod-selector app=x -- true"), "drains each node whole".into()),
        (format!("{a} --wait replacement -- true"), "there is no -l".into()),
        (format!("{a} -o junit -- true"), "the command would not run".into()),
        (format!("{a} --until tomorrow -- true"), "write a duration such as 2h".into()),
        (format!("{a} --until 2020-01-01T00:00:00Z -- true"), "that time has passed".into()),
        (format!("{a} --check= -- true"), "--check is empty".into()),
        (format!("{a} --check='x -- true"), "a quote that is not closed".into()),
        (format!("{a} --check=x{{node}} -- true"), "are not filled in".into()),
        (format!("{a} --check=no-such-check -- true"), "no program \"no-such-check\"".into()),
        (format!("{a} --resume -- true"), "none holds these nodes".into()),
        (format!("{a} --stop --undo"), "cannot be used with".into()),
        (format!("{a} --stop --offline"), "--stop changes a cluster".into()),
        ("--stop".into(), "required".into()),
        (format!("{a} {c} -- true"), "has version 3, from a newer release".into()),
        (format!("{c} --undo"), "has version 3, from a newer release".into()),
    ] {
        let output = user.cmd(PLUGIN).arg("roll").args(line.split(' ')).run().expect_code(2);
        assert!(output.stderr.contains(&cause), "{line}\n{output}");
    }
    assert_eq!(user.writes().len(), 0);
}
