//! What every page shares. A page's template extends `html/templates/layout.html`, and its struct has a field `frame`.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};

const STYLE: &str = concat!(include_str!("style/theme.css"), include_str!("style/page.css"));

pub(crate) struct Frame {
    pub style: String,
    pub script: String,
}

impl Frame {
    /// The shared style, and then a page's own style and script. Either may be empty.
    pub fn new(style: &str, script: &str) -> Self {
        // A browser turns CRLF into LF before it checks the hash, and a checkout may have CRLF.
        Self { style: [STYLE, style].concat().replace('\r', ""), script: script.replace('\r', "") }
    }

    /// Allows exactly that style and script: no network, and no `style` attribute.
    pub fn policy(&self) -> String {
        let [style, script] =
            [&self.style, &self.script].map(|inline| BASE64_STANDARD.encode(digest(&SHA256, inline.as_bytes())));
        format!(
            "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; \
             base-uri 'none'; form-action 'none'"
        )
    }
}
