//! `--write`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use safeops_lab::{Cmd, Output};
use tempfile::TempDir;

use crate::PLUGIN;
use crate::formats::WORKLOADS;

const PINNED_UID: &str = "            runAsUser: 1000\n";

/// A temporary folder that holds `shop.yaml`.
struct Checkout(TempDir);

impl Checkout {
    fn new(shop: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("shop.yaml"), shop).unwrap();
        Self(folder)
    }

    fn cmd(&self, flags: &str) -> Cmd {
        Cmd::new(PLUGIN)
            .current_dir(self.0.path())
            .args(["scc-fit", "--write"])
            .args(flags.split(' '))
    }

    fn run(&self, flags: &str) -> Output {
        self.cmd(flags).run()
    }

    fn shop(&self) -> String {
        fs::read_to_string(self.0.path().join("shop.yaml")).unwrap()
    }
}

#[test]
fn only_the_line_at_fault_changes_and_the_file_stays_what_it_was() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let checkout = Checkout::new(windows(WORKLOADS));
    let path = |name| checkout.0.path().join(name);
    fs::set_permissions(path("shop.yaml"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("shop.yaml", path("link.yaml")).unwrap();

    let output = checkout.run("-f link.yaml -o json").expect_code(0);
    assert_eq!(output.json()["ok"], true);
    assert_eq!(checkout.shop(), windows(&WORKLOADS.replace(PINNED_UID, "")));
    assert!(path("link.yaml").is_symlink());
    assert_eq!(path("shop.yaml").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(checkout.0.path().read_dir().unwrap().count(), 2);
    assert!(checkout.run("-f link.yaml").expect_code(0).stderr.contains("No file was changed."));
}

#[test]
fn a_new_object_goes_into_the_file_of_the_object_that_it_serves() {
    let checkout = Checkout::new(WORKLOADS);
    let other = checkout.0.path().join("z.yaml");
    let text = "apiVersion: v1\nkind: Service\nmetadata: {name: z}\n";
    fs::write(&other, text).unwrap();
    checkout.run("-f . --fix=grant").expect_code(0);
    let shop = checkout.shop();
    assert!(shop.split_once("{name: fine}").unwrap().1.contains("kind: RoleBinding"), "{shop}");
    assert_eq!(fs::read_to_string(other).unwrap(), text);
}

#[test]
fn what_cannot_be_edited_safely_is_named_and_left() {
    let shared = WORKLOADS.replace("securityContext:\n", "securityContext: &shared\n").replace(
        "{name: app, image: 'app:1'}\n---",
        "{name: app, image: a, securityContext: *shared}\n---",
    );
    let utf16: Vec<u8> =
        format!("\u{feff}{WORKLOADS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, flags, cause) in [
        (shared.as_bytes(), "-f shop.yaml", "anchor"),
        (&utf16, "-f shop.yaml", "not in UTF-8"),
        (WORKLOADS.as_bytes(), "-f shop.yaml -f -", "stdin"),
    ] {
        let checkout = Checkout::new(bytes);
        let stderr = checkout.cmd(flags).stdin(WORKLOADS).run().expect_code(1).stderr;
        assert!(stderr.contains("Deployment default/web was not written"), "{stderr}");
        assert!(stderr.contains(cause), "{stderr}");
        assert_eq!(fs::read(checkout.0.path().join("shop.yaml")).unwrap(), bytes);
    }
}

#[test]
fn what_is_allowed_is_left_and_flags_that_do_not_fit_change_nothing() {
    let checkout = Checkout::new(WORKLOADS);
    checkout.run("-f shop.yaml --allow=scc-refused").expect_code(0);
    for flags in ["--offline", "-f shop.yaml --apply", "-f shop.yaml --rewrite"] {
        checkout.run(flags).expect_code(2);
    }
    let drain = Cmd::new(PLUGIN).args(["drain", "a", "-f=shop.yaml", "--dry-run", "--write"]);
    let refused = drain.current_dir(checkout.0.path()).run().expect_code(2);
    assert!(refused.stderr.contains("does not go with --dry-run"), "{}", refused.stderr);
    assert_eq!(checkout.shop(), WORKLOADS);
}
