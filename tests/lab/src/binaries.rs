//! Fetches the control plane's programs.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use ureq::tls::{RootCerts, TlsConfig};

struct Package {
    file: &'static str,
    sha256: &'static str,
    programs: &'static [&'static str],
}

const SERVERS: &[&str] = &["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    programs: &["etcd"],
};

const NEWEST: [Package; 3] = [
    ETCD,
    Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: SERVERS,
    },
    Package {
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["kubectl"],
    },
];

const OLDEST: [Package; 3] = [
    ETCD,
    Package {
        file: "kubernetes-server-1.29.4-hca7a7c1_0.conda",
        sha256: "5faca8d0481bde579f00d1fda0b4a97e0b33f36526a9ea1188a75a0fbfe381d3",
        programs: SERVERS,
    },
    Package {
        file: "kubernetes-client-1.29.4-hca7a7c1_0.conda",
        sha256: "ca4a46621883ace084fc4ce3ccc36850f15f0e860b1e997f04aa88b3aeb664c9",
        programs: &["kubectl"],
    },
];

/// The folder that holds etcd, the three Kubernetes servers and kubectl.
pub struct Binaries {
    folder: PathBuf,
}

impl Binaries {
    /// Finds the programs, fetching them on first use.
    pub fn get() -> &'static Self {
        static BINARIES: OnceLock<Binaries> = OnceLock::new();
        BINARIES.get_or_init(|| match locate() {
            Ok(folder) => Self { folder },
            Err(error) => panic!(
                "the lab has no Kubernetes to run: {error:#}\n\
                 Set SAFEOPS_LAB_BIN to a folder that holds etcd, kubectl, {}.",
                SERVERS.join(", ")
            ),
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, program: &str) -> PathBuf {
        self.folder.join(program)
    }
}

fn locate() -> Result<PathBuf> {
    if let Some(folder) = env::var_os("SAFEOPS_LAB_BIN") {
        let folder = std::path::absolute(folder)?;
        for program in NEWEST.iter().flat_map(|package| package.programs) {
            ensure!(folder.join(program).is_file(), "{} lacks {program}", folder.display());
        }
        return Ok(folder);
    }
    ensure!(
        cfg!(all(target_os = "linux", target_arch = "x86_64")),
        "packages are pinned for Linux on x86-64 only"
    );
    let (version, packages) = match env::var("SAFEOPS_LAB_VERSION").as_deref() {
        Err(_) | Ok("" | "newest") => ("1.34.3", NEWEST),
        Ok("oldest") => ("1.29.4", OLDEST),
        Ok(other) => bail!("SAFEOPS_LAB_VERSION is `{other}`; use `newest` or `oldest`"),
    };
    let cache = dirs::cache_dir().context("no cache folder")?.join("safeops-lab");
    let folder = cache.join(version);
    if folder.is_dir() {
        return Ok(folder);
    }

    // One process fetches while the others wait, and the folder appears only when it is complete.
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    if !folder.is_dir() {
        let partial = cache.join("partial");
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        let ready = partial.join("ready");
        fs::create_dir_all(&ready)?;
        for package in &packages {
            eprintln!("Fetching {} from conda-forge", package.file);
            fetch(package, &partial.join(package.file), &ready)
                .with_context(|| format!("cannot fetch {}", package.file))?;
        }
        fs::rename(&ready, &folder)?;
        fs::remove_dir_all(&partial)?;
    }
    Ok(folder)
}

fn fetch(package: &Package, scratch: &Path, ready: &Path) -> Result<()> {
    let config = ChannelConfig::default_with_root_dir(scratch.to_owned());
    let url = Channel::from_str("conda-forge", &config)?
        .platform_url(Subdir::Linux64)
        .join(package.file)?;
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(crate::pki::provider())
        .build();
    let agent = ureq::Agent::config_builder()
        .tls_config(tls)
        .timeout_connect(Some(crate::TIMEOUT))
        .timeout_recv_response(Some(crate::TIMEOUT))
        .build()
        .new_agent();

    fs::create_dir(scratch)?;
    let archive = scratch.join(package.file);
    let mut download = agent.get(url.as_str()).call()?.into_body().into_reader();
    std::io::copy(&mut download, &mut File::create(&archive)?)?;
    let unpacked = scratch.join("unpacked");
    let digest = rattler_package_streaming::fs::extract(&archive, &unpacked)?.sha256;
    let sha256: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    ensure!(sha256 == package.sha256, "its SHA-256 is {sha256}, not {}", package.sha256);
    for program in package.programs {
        fs::rename(unpacked.join("bin").join(program), ready.join(program))?;
    }
    Ok(())
}
