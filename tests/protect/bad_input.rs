//! Lines that cannot be meant.

use crate::support::*;

#[test]
fn each_is_refused_with_its_cause_and_changes_nothing() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    let user = pool.scope.lab().admin();
    for (line, cause) in [
        ("", "required arguments were not provided"),
        ("-- true", "required arguments were not provided"),
        ("-l pool=web eksctl upgrade", "put -- before them"),
        ("--all -l pool=web", "cannot be used with"),
        ("NODE -- aws eks update-nodegroup-version", "only starts the upgrade"),
        ("NODE -- true --no-wait", "only starts the upgrade"),
        ("NODE --until 0", "that time has passed"),
        ("NODE -o yaml -- true", "the command would not run"),
        ("NODE --undo -f -", "--undo changes a cluster"),
        ("NODE -- no-such-program --token hunter2", "no program named \"no-such-program\""),
        ("no-such-node -- true", "no node named"),
        ("-l no=such -- true", "no node matches"),
    ] {
        let line = format!("protect {}", line.replace("NODE", &pool.a));
        let output = user.cmd(PLUGIN).args(line.split_whitespace()).run().expect_code(2);
        assert!(
            output.stderr.contains(cause) && !output.stderr.contains("hunter2"),
            "{line}\n{output}"
        );
    }
    assert!(user.writes().is_empty());
}
