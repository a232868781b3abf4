//! A saved mail, whose text and attachments are its members.

use std::io::{self, Read};

use mail_parser::{MessageParser, MimeHeaders, PartType};

use super::layers::{Peeler, Place};

/// A mail is parsed in memory. Mail servers take far less than this.
const LARGEST: u64 = 256 << 20;

pub(super) fn is_mail(head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head).to_ascii_lowercase();
    let headers = head.lines().take_while(|line| !line.is_empty()).filter(|line| !line.starts_with([' ', '\t']));
    let mut names =
        headers.map_while(|line| line.split_once(':').map(|(name, _)| name).filter(|name| !name.contains(' ')));
    // Relays put so many headers in front that the one of MIME may come late.
    names.any(|name| matches!(name, "mime-version" | "received" | "delivered-to"))
}

pub(super) fn read(peeler: &mut Peeler<'_, '_>, place: Place<'_>, input: &mut dyn Read) -> io::Result<()> {
    let mut bytes = Vec::new();
    if input.take(LARGEST).read_to_end(&mut bytes)? as u64 == LARGEST {
        return Err(io::Error::other("the mail is too large; save its attachments first"));
    }
    let mail = MessageParser::default().parse(&bytes).ok_or_else(|| io::Error::other("the mail is damaged"))?;
    let parts = mail.parts.iter().filter(|part| !matches!(part.body, PartType::Multipart(_) | PartType::Html(_)));
    for (part, number) in parts.zip(1..) {
        let name = part.attachment_name().map_or_else(|| format!("part-{number}"), Into::into);
        // The bytes are in memory, so no member can break off.
        _ = peeler
            .member(place, name.as_bytes(), &mut part.contents(), |peeler, place, part| peeler.stream(place, part));
    }
    Ok(())
}
