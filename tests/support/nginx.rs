//! Real nginx on loopback, with a log of what it has sent.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use super::sandbox::Sandbox;

pub struct Nginx {
    pub url: String,
    process: Child,
    folder: Sandbox,
}

pub struct Sent {
    pub file: String,
    pub bytes: u64,
}

impl Nginx {
    pub fn serve(root: &Path) -> Self {
        Self::start(root, "http", "")
    }

    /// `directives` go into the server block.
    pub fn start(root: &Path, scheme: &str, directives: &str) -> Self {
        let (folder, ssl) = (Sandbox::new(), if scheme == "https" { "ssl" } else { "" });
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let temporary =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path temp;")).concat();
        let server = format!(
            "server {{ listen 127.0.0.1:{port} {ssl}; root {root:?}; autoindex on; log_not_found off; {directives} }}"
        );
        let http = format!(
            "http {{ {temporary} sendfile on; log_format sent '$uri $body_bytes_sent'; access_log access.log sent; {server} }}"
        );
        let configuration =
            folder.write("nginx.conf", format!("daemon off; master_process off; pid pid; events {{}} {http}"));
        let mut process = Command::new("/usr/sbin/nginx")
            .args(["-e", "stderr", "-p"])
            .arg(folder.root())
            .arg("-c")
            .arg(configuration)
            .spawn()
            .unwrap();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(process.try_wait().unwrap().is_none(), "nginx did not start");
            std::thread::sleep(Duration::from_millis(10));
        }
        Self { url: format!("{scheme}://127.0.0.1:{port}"), process, folder }
    }

    /// The requests since the last call.
    pub fn take_log(&self) -> Vec<Sent> {
        // nginx has one process, so once it has answered this, it has logged all before.
        let mut probe = TcpStream::connect(self.url.split_once("//").unwrap().1).unwrap();
        std::io::Write::write_all(&mut probe, b"GET /probe HTTP/1.0\r\n\r\n").unwrap();
        std::io::copy(&mut probe, &mut std::io::sink()).unwrap();
        let log = self.folder.read("access.log");
        std::fs::write(self.folder.path("access.log"), "").unwrap();
        let lines = log.lines().filter_map(|line| line.split_once(' ')).filter(|(uri, _)| *uri != "/probe");
        lines
            .map(|(uri, bytes)| Sent { file: uri.rsplit('/').next().unwrap().into(), bytes: bytes.parse().unwrap() })
            .collect()
    }

    /// The projects that were asked for since the last call, such as `nvidia_cublas`.
    pub fn take_projects(&self) -> Vec<String> {
        let projects: std::collections::BTreeSet<_> =
            self.take_log().iter().map(|sent| sent.file.split('-').next().unwrap().to_owned()).collect();
        projects.into_iter().collect()
    }
}

pub fn total(log: &[Sent]) -> u64 {
    log.iter().map(|sent| sent.bytes).sum()
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
