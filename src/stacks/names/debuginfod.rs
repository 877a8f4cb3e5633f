//! Downloads debug files from the servers in `DEBUGINFOD_URLS`, into the cache that gdb also uses.
//!
//! A server learns only a build id. Its file is kept only if it has that build id.
//!
//! The `debuginfod` crate is not used here. It takes the empty file that notes a miss for a hit, and
//! it checks neither the build id nor the size of a download.

use super::files::{SymbolFile, hex};
use anyhow::{Result, ensure};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use ureq::tls::{RootCerts, TlsConfig};

/// As in the client of elfutils: how long a server may stay silent, and how long a "not found" holds.
const DEFAULT_TIMEOUT_SECONDS: u64 = 90;
const MISS_LASTS: Duration = Duration::from_secs(600);
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(3600);
/// The debug files of the largest browsers are half as large.
const DEFAULT_MOST_BYTES: u64 = 16 << 30;

/// None unless the user has named a server.
pub static SERVERS: LazyLock<Option<Servers>> = LazyLock::new(Servers::from_environment);

pub struct Servers {
    urls: Vec<String>,
    cache: PathBuf,
    most_bytes: u64,
    agent: ureq::Agent,
}

impl Servers {
    fn from_environment() -> Option<Self> {
        let urls = std::env::var("DEBUGINFOD_URLS").ok()?;
        let urls = urls.split_whitespace().filter(|url| url.starts_with("http"));
        let urls: Vec<_> = urls.map(|url| url.trim_end_matches('/').to_owned()).collect();
        urls.first()?;
        let path = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let cache = path("DEBUGINFOD_CACHE_PATH").or_else(|| {
            let caches = path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")))?;
            Some(caches.join("debuginfod_client"))
        })?;
        let number = |name| std::env::var(name).ok()?.parse::<u32>().ok().filter(|it| *it > 0);
        let seconds = number("DEBUGINFOD_TIMEOUT").map_or(DEFAULT_TIMEOUT_SECONDS, u64::from);
        let timeout = Some(Duration::from_secs(seconds));
        // rustls prefers aws-lc for its post-quantum ciphers, but that is far more C to build.
        #[allow(deprecated)]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("profmon/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_per_read(timeout)
            .timeout_global(Some(LONGEST_DOWNLOAD));
        let most_bytes = std::env::var("DEBUGINFOD_MAXSIZE").ok().and_then(|it| it.parse().ok());
        let most_bytes = most_bytes.filter(|bytes| *bytes > 0).unwrap_or(DEFAULT_MOST_BYTES);
        Some(Self { urls, cache, most_bytes, agent: config.build().into() })
    }

    fn place_of(&self, build_id: &[u8]) -> PathBuf {
        self.cache.join(hex(build_id)).join("debuginfo")
    }

    pub fn cached(&self, build_id: &[u8]) -> Option<SymbolFile> {
        SymbolFile::at(self.place_of(build_id)).filter(|file| file.build_id == build_id)
    }

    /// Asks the servers in turn, unless the cache has the file or a recent miss.
    pub fn fetch(&self, build_id: &[u8]) -> Option<SymbolFile> {
        let path = self.place_of(build_id);
        // The clients of debuginfod note a miss as an empty file.
        let miss = fs::metadata(&path).ok().filter(|it| it.len() == 0);
        let age_of_miss = miss.and_then(|it| it.modified().ok()?.elapsed().ok());
        if is_of(build_id, &path) || age_of_miss.is_some_and(|age| age < MISS_LASTS) {
            return self.cached(build_id);
        }
        let mut is_unknown = true;
        for url in &self.urls {
            let Err(error) = self.download(url, build_id, &path) else {
                return self.cached(build_id);
            };
            is_unknown &= matches!(error.downcast_ref(), Some(ureq::Error::StatusCode(404)));
        }
        if is_unknown {
            let _ = File::create(&path);
        }
        None
    }

    fn download(&self, url: &str, build_id: &[u8], path: &Path) -> Result<()> {
        let folder = path.parent().unwrap_or(&self.cache);
        fs::create_dir_all(folder)?;
        let url = format!("{url}/buildid/{}/debuginfo", hex(build_id));
        let body = self.agent.get(url).call()?.into_body();
        let mut body = body.into_with_config().limit(self.most_bytes).reader();
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        std::io::copy(&mut body, &mut file)?;
        ensure!(is_of(build_id, file.path()), "the file is of another build");
        file.persist(path)?;
        Ok(())
    }
}

fn is_of(build_id: &[u8], path: &Path) -> bool {
    SymbolFile::at(path).is_some_and(|file| file.build_id == build_id)
}
