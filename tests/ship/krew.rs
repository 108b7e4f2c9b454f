use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use safeops_lab::{Cmd, Value};
use sha2::{Digest, Sha256};

use crate::{PLUGIN, assert_works, linked, path_with, repository};

const TAG: &str = concat!("v", env!("CARGO_PKG_VERSION"));
const HOME: &str = "https://example.test/safeops";

/// Krew's validation, and what its index asks besides. Returns each platform's archive.
fn assert_valid(manifest: &Value, folder: &Path) -> Vec<String> {
    assert_eq!(manifest["apiVersion"], "krew.googlecontainertools.github.com/v1alpha2");
    assert_eq!(manifest["kind"], "Plugin");
    assert_eq!(manifest["metadata"]["name"], "safeops");
    let spec = &manifest["spec"];
    assert_eq!(spec["version"], TAG);
    let short = spec["shortDescription"].as_str().unwrap();
    assert!(short.len() <= 50 && !short.contains('\n'), "{short}");
    // The index wants no usage in a description.
    let description = spec["description"].as_str().unwrap();
    let is_prose =
        |line: &str| line.len() <= 80 && !line.starts_with(' ') && !line.contains("kubectl");
    assert!(description.lines().all(is_prose), "{description}");
    assert!(spec["caveats"].as_str().unwrap().contains("kubectl safeops completion --install"));

    let mut selectors = BTreeSet::new();
    let platforms = spec["platforms"].as_array().unwrap().iter().map(|platform| {
        let labels = &platform["selector"]["matchLabels"];
        let os = labels["os"].as_str().unwrap();
        let arch = labels["arch"].as_str().unwrap();
        assert!(selectors.insert((os, arch)), "{os}-{arch} is selected twice");
        let suffix = if os == "windows" { ".exe" } else { "" };
        assert_eq!(platform["bin"], format!("kubectl-safeops{suffix}"));
        let archive = platform["uri"].as_str().unwrap().rsplit('/').next().unwrap();
        assert!(archive.ends_with(&format!("-{os}-{arch}.tar.gz")), "{archive}");
        let sum = Sha256::digest(fs::read(folder.join(archive)).unwrap());
        assert_eq!(platform["sha256"], format!("{sum:x}"));
        archive.to_owned()
    });
    platforms.collect()
}

#[test]
fn the_archive_installs_as_krew_would_and_works() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    // The fastest compression, as a debug build is large.
    let package = Cmd::new(repository("krew/package")).env("SAFEOPS_BIN", PLUGIN).env("GZIP", "-1");
    package.arg(folder).run().expect_code(0);
    let manifest = serde_yaml::from_slice(&fs::read(folder.join("safeops.yaml")).unwrap()).unwrap();
    let [archive] = assert_valid(&manifest, folder).try_into().unwrap();

    let unpack = Cmd::new("tar").current_dir(folder).args(["-xvvzf", &archive]);
    let listing = unpack.run().expect_code(0).stdout;
    assert!(listing.lines().all(|entry| entry.starts_with(['-', 'd'])), "a link in:\n{listing}");
    assert!(folder.join("LICENSE").is_file());
    assert!(folder.join("completions/kubectl_complete-safeops").is_file());

    let bin = linked(&folder.join("kubectl-safeops"));
    assert_works(bin.path());
    let kubectl = || safeops_lab::Lab::shared().kubectl().env("PATH", path_with(bin.path()));
    kubectl().args(["safeops", "completion", "--install"]).run().expect_code(0);
    assert!(bin.path().join("kubectl_complete-safeops").is_file());
    let offered = kubectl().args(["__complete", "safeops", "dr"]).run().expect_code(0).stdout;
    assert!(offered.starts_with("drain\t"), "{offered}");
}

#[test]
fn a_release_needs_every_platform_and_its_own_tag() {
    let folder = tempfile::tempdir().unwrap();
    let render = |tag| {
        let script = Cmd::new(repository("krew/manifest")).env("SAFEOPS_REPOSITORY", HOME);
        script.args(["--release", tag]).arg(folder.path()).run()
    };
    for platform in ["linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64", "windows-amd64"]
    {
        assert!(render(TAG).expect_code(2).stderr.contains(platform));
        fs::write(folder.path().join(format!("kubectl-safeops-{TAG}-{platform}.tar.gz")), platform)
            .unwrap();
    }
    render("v99.0.0").expect_code(2);
    let text = render(TAG).expect_code(0).stdout;
    assert_eq!(assert_valid(&serde_yaml::from_str(&text).unwrap(), folder.path()).len(), 5);
    assert_eq!(text.matches(&format!("{HOME}/releases/download/{TAG}/")).count(), 5);
}

#[test]
#[cfg(target_os = "linux")]
fn the_binary_needs_no_system_tls_library() {
    let libraries = Cmd::new("ldd").arg(PLUGIN).run().expect_code(0).stdout;
    assert!(!["ssl", "crypto", "tls"].iter().any(|name| libraries.contains(name)), "{libraries}");
}
