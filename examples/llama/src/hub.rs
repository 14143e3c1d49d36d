//! Finding a model's folder, and fetching it from the Hugging Face hub.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use ureq::tls::{RootCerts, TlsConfig};

use crate::config::Config;

/// The folder `model`, or the one in the user's cache to which the hub's model of that name is fetched.
pub fn folder(model: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(model.into());
    }
    let is_name = |part: &str| {
        part.starts_with(char::is_alphanumeric) && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    ensure!(
        model.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)),
        "the model `{model}` is neither a folder nor a name on the hub, such as OWNER/NAME"
    );
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let cache = variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = cache.context("there is no home folder; set XDG_CACHE_HOME")?.join("axten/models").join(model);
    let hub = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let get = |file| {
        let (url, path) = (format!("{}/{model}/resolve/main/{file}", hub.trim_end_matches('/')), folder.join(file));
        if !path.exists() {
            fetch(&url, &folder, file).with_context(|| format!("`{model}` is no folder, and fetching {url} failed"))?;
        }
        anyhow::Ok(path)
    };
    // A model of another kind is refused before its weights are fetched.
    Config::load(&get("config.json")?)?;
    get("tokenizer.json")?;
    get("model.safetensors")?;
    Ok(folder)
}

/// The file appears only once it is whole.
fn fetch(url: &str, folder: &Path, file: &str) -> Result<()> {
    #[allow(deprecated, reason = "public files need no post-quantum secrecy, and the other provider is slow to build")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let agent = ureq::Agent::config_builder().tls_config(tls.build()).timeout_connect(Some(Duration::from_secs(30)));
    let body = agent.build().new_agent().get(url).call()?.into_body();

    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
    let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
    fs::create_dir_all(folder)?;
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut bar.with_message(file.to_owned()).wrap_read(body.into_reader()), &mut partial)?;
    partial.as_file().sync_all()?;
    partial.persist(folder.join(file))?;
    Ok(())
}
