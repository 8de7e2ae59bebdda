//! The source `configured`: the places that pip, uv and conda are set to use.
//!
//! Asking pip or conda starts a program, so nothing here asks before a file of that kind has to be found.

use std::sync::{Arc, OnceLock};

use super::conda_client::CondaClient;
use super::fault::Fault;
use super::kinds::{Source, parse_place};
use super::pip_settings::PipSettings;
use super::redacted_url::RedactedUrl;
use super::uv_settings::{Place, UvSettings};
use crate::base::report;
use crate::base::variables::Variables;
use crate::catalog::Home;

pub struct Tools {
    variables: Variables,
    pub pip: Arc<PipSettings>,
    uv: OnceLock<UvSettings>,
    conda: OnceLock<Result<CondaClient, Fault>>,
    of_pip_and_uv: OnceLock<Vec<Source>>,
}

impl Tools {
    pub fn new(variables: &Variables) -> Self {
        Self {
            variables: variables.clone(),
            pip: Arc::new(PipSettings::new(variables)),
            uv: OnceLock::new(),
            conda: OnceLock::new(),
            of_pip_and_uv: OnceLock::new(),
        }
    }

    pub fn uv(&self) -> &UvSettings {
        self.uv.get_or_init(|| UvSettings::read(&self.variables, &std::env::current_dir().unwrap_or_default()))
    }

    pub fn conda(&self) -> Result<&CondaClient, Fault> {
        self.conda.get_or_init(|| CondaClient::find(&self.variables)).as_ref().map_err(Fault::clone)
    }

    pub fn avoid_indexes(&self) -> bool {
        self.uv().has_no_index() || self.pip.has_no_index()
    }

    /// What `configured` stands for, when a file with this home is sought.
    pub fn sources(&self, home: &Home) -> Vec<Source> {
        let mut sources = self.of_pip_and_uv.get_or_init(|| self.find_those_of_pip_and_uv()).clone();
        let client = matches!(home, Home::Conda { .. }).then(|| self.conda().ok()).flatten();
        if let Some(copy) = client.and_then(|client| client.copy.as_ref()) {
            // The client comes second, for a copy that needs its proxy, certificates or stored tokens.
            sources.extend([Source::Channel(RedactedUrl::new(copy)), Source::Conda]);
        }
        sources
    }

    fn find_those_of_pip_and_uv(&self) -> Vec<Source> {
        let of_pip =
            |key, is_flat| self.pip.items(key).into_iter().map(move |address| Place { address, is_flat, login: None });
        let mut places: Vec<_> = of_pip("find-links", true).chain(self.uv().find_links()).collect();
        if !self.avoid_indexes() {
            places.extend(self.uv().indexes());
            places.extend(of_pip("index-url", false).chain(of_pip("extra-index-url", false)));
        }
        places.into_iter().flat_map(sources_at).collect()
    }
}

fn sources_at(place: Place) -> Vec<Source> {
    let link = match parse_place(&place.address) {
        Ok(link) => link.or_login(place.login),
        Err(error) => {
            report::warn(format!("an index or a find-links of pip or uv is not used: {error}"));
            return Vec::new();
        }
    };
    match link.local_path() {
        _ if !place.is_flat => vec![Source::Index(link)],
        Some(path) if path.is_file() => vec![Source::Links(link)],
        Some(_) => vec![Source::Flat(link)],
        // A page's links may lead anywhere. Files other than wheels are sought below it.
        None => vec![Source::Links(link.clone()), Source::Flat(link)],
    }
}
