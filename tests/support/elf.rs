//! What binutils say of a shared library or a program.

use super::sandbox::Sandbox;

impl Sandbox {
    /// A library's SONAME, version definitions and exported symbols, without addresses or the sizes of functions.
    pub fn interface_of(&self, library: &str) -> String {
        let script = format!(
            r#"set -o pipefail
            readelf -d {library} | grep SONAME
            readelf -V {library} | sed -n '/^Version definition/,/^$/p' | sed -n 's/^.*\(Rev:\|Parent\)/\1/p'
            nm -D --defined-only {library} | cut -d' ' -f2- | LC_ALL=C sort
            readelf -W --dyn-syms {library} |
              awk '/^ *[0-9]+:/ && $7 != "UND" && $5 != "LOCAL" {{ print $8, $4, $5, $6, $4 ~ /OBJECT|TLS/ ? $3 : "" }}' |
              LC_ALL=C sort"#
        );
        let outcome = self.shell(&script).succeeds();
        assert_eq!(outcome.stderr, "", "{library}");
        outcome.stdout
    }

    /// The libraries and symbol versions that a program needs.
    pub fn needs_of(&self, program: &str) -> String {
        let script = format!(
            "readelf -d {program} | grep NEEDED; nm -D -u {program} | LC_ALL=C sort
            readelf -V {program} | sed -n '/^Version needs/,$p' | grep -Eo '(File|Name): [^ ]+' | LC_ALL=C sort"
        );
        self.shell(&script).succeeds().stdout
    }
}
