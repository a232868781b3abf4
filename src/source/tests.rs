use std::fs;
use std::io::{Cursor, Write};

use ::zip::CompressionMethod::{self, Deflated, Stored};
use ::zip::write::{SimpleFileOptions, ZipWriter};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

type Members<'a> = &'a [(&'a str, &'a [u8])];
type Streams = Vec<(String, Vec<u8>)>;
type Compress = fn(&[u8]) -> Vec<u8>;

const CODECS: [(&str, Compress); 4] = [("gzip", gzip), ("zstd", zstd), ("xz", xz), ("bzip2", bzip2)];
const SMALL: SourceLimits = SourceLimits { max_archive_depth: 4, max_expanded: 1 << 20 };

fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn zstd(data: &[u8]) -> Vec<u8> {
    let mut encoder = ::zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn xz(data: &[u8]) -> Vec<u8> {
    let mut encoder = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn bzip2(data: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn tar_with(blank: fn() -> ::tar::Header, members: Members<'_>) -> Vec<u8> {
    let mut archive = ::tar::Builder::new(Vec::new());
    let mut link = blank();
    link.set_entry_type(::tar::EntryType::Symlink);
    link.set_size(0);
    archive.append_link(&mut link, "link", "elsewhere").unwrap();
    for (name, data) in members {
        let mut header = blank();
        header.set_size(data.len() as u64);
        archive.append_data(&mut header, name, *data).unwrap();
    }
    archive.into_inner().unwrap()
}

fn tar(members: Members<'_>) -> Vec<u8> {
    tar_with(::tar::Header::new_gnu, members)
}

fn zip_with(method: CompressionMethod, streamed: bool, zip64: bool, members: Members<'_>) -> Vec<u8> {
    fn fill<W: Write + io::Seek>(mut archive: ZipWriter<W>, options: SimpleFileOptions, members: Members<'_>) {
        for (name, data) in members {
            archive.start_file(*name, options).unwrap();
            archive.write_all(data).unwrap();
        }
        archive.finish().unwrap();
    }
    let options = SimpleFileOptions::default().compression_method(method).large_file(zip64);
    let mut bytes = Vec::new();
    if streamed {
        fill(ZipWriter::new_stream(&mut bytes), options, members);
    } else {
        fill(ZipWriter::new(Cursor::new(&mut bytes)), options, members);
    }
    bytes
}

fn zip(members: Members<'_>) -> Vec<u8> {
    zip_with(Deflated, false, false, members)
}

fn log(lines: u64) -> Vec<u8> {
    (0..lines).flat_map(|n| format!("line {n} {:x}\n", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).into_bytes()).collect()
}

fn read_with(limits: SourceLimits, mut source: impl Read) -> (Streams, Vec<Failure>) {
    let mut streams = Streams::new();
    let failures = layers::peel("in", &mut source, limits, &mut |path, reader| {
        let mut bytes = Vec::new();
        let result = reader.read_to_end(&mut bytes);
        streams.push((path.to_owned(), bytes));
        result.map(drop)
    });
    (streams, failures)
}

#[track_caller]
fn assert_reads(bytes: &[u8], expected: Members<'_>) {
    let expected: Streams = expected.iter().map(|(path, data)| ((*path).to_owned(), data.to_vec())).collect();
    assert_eq!(read_with(SourceLimits::default(), bytes), (expected.clone(), vec![]));
    assert_eq!(read_with(SourceLimits::default(), Trickle(bytes)), (expected, vec![]));
}

/// A pipe that gives a few bytes at a time.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(7).read(out)
    }
}

#[track_caller]
fn assert_fails(failures: &[Failure], path: &str, cause: &str) {
    assert!(matches!(failures, [only] if only.path == path && only.cause.contains(cause)), "{failures:?}");
}

#[test]
fn plain_bytes_pass_unchanged() {
    for bytes in [&b""[..], b"BZh9 is not bzip2", b"PK", b"caf\xe9 \xff\n", &log(500), &[0; 2000]] {
        assert_reads(bytes, &[("in", bytes)]);
    }
}

#[test]
fn text_encodings_become_utf8() {
    let text = "déploiement réussi: the deployment is done and every allocation is healthy\r\n";
    assert_reads(format!("\u{feff}{text}").as_bytes(), &[("in", text.as_bytes())]);
    for bom in ["", "\u{feff}"] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<u8> = format!("{bom}{text}").encode_utf16().flat_map(order).collect();
            assert_reads(&gzip(&bytes), &[("in", text.as_bytes())]);
        }
    }
}

#[test]
fn every_member_of_a_compressed_file_is_read() {
    for (_, compress) in CODECS {
        let bytes = [compress(b"one\n"), compress(b""), compress(b"two\n"), vec![0; 512]].concat();
        assert_reads(&bytes, &[("in", b"one\ntwo\n")]);
    }
    assert_reads(&[gzip(b"one\n"), b"appended\n".to_vec()].concat(), &[("in", b"one\nappended\n")]);
    let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0hi".to_vec();
    assert_reads(&[skippable.clone(), zstd(b"one\n"), skippable].concat(), &[("in", b"one\n")]);
}

#[test]
fn archives_nest_and_name_their_members() {
    let long = format!("{}/c.log", "folder".repeat(30));
    let inner = gzip(&tar(&[(&long, b"c"), ("._c.log", b"\0\x05\x16\x07...."), ("d.xz", &xz(b"d"))]));
    let expected: Members<'_> = &[(&format!("in!b.tgz!{long}"), b"c"), ("in!b.tgz!d.xz", b"d"), ("in!e", b"e")];
    assert_reads(&zip(&[("b.tgz", &inner), ("e", b"e")]), expected);
}

#[test]
fn old_and_joined_tars_are_read() {
    let bytes = [tar_with(::tar::Header::new_old, &[("a", b"1")]), tar(&[("b", b"2")])].concat();
    assert_reads(&bytes, &[("in!a", b"1"), ("in!b", b"2")]);
}

#[test]
fn every_zip_layout_is_read() {
    let (text, nested) = (log(3000), zip_with(Stored, true, false, &[("x", b"PK\x07\x08 inner")]));
    for method in [Stored, Deflated] {
        for (streamed, zip64) in [(false, false), (false, true), (true, false), (true, true)] {
            let bytes = zip_with(method, streamed, zip64, &[("a", &text), ("empty", b""), ("z", &nested)]);
            assert_reads(&bytes, &[("in!a", &text), ("in!empty", b""), ("in!z!x", b"PK\x07\x08 inner")]);
        }
    }
    assert_reads(&zip(&[]), &[]);
}

#[test]
fn truncation_is_one_failure_and_keeps_what_decoded() {
    let text = log(20_000);
    let members: Members<'_> = &[("a", &text)];
    let archives = [tar(members), gzip(&tar(members)), zip(members), zip_with(Deflated, true, false, members)];
    let compressed = CODECS.map(|(_, compress)| ("in", compress(&text)));
    for (path, bytes) in compressed.into_iter().chain(archives.map(|bytes| ("in!a", bytes))) {
        let (streams, failures) = read_with(SMALL, &bytes[..bytes.len() * 3 / 4]);
        assert_fails(&failures, path, "truncated");
        let kept = &streams[0].1;
        assert!(kept.len() > text.len() / 3 && text.starts_with(kept), "{failures:?} kept {}", kept.len());
    }
}

#[test]
fn an_archive_cut_between_members_is_a_failure() {
    assert_fails(&read_with(SMALL, &tar(&[("a", b"1"), ("b", b"2")])[..3 * 512]).1, "in", "truncated");
    assert_fails(&read_with(SMALL, &zip_with(Stored, false, false, &[("a", b"1")])[..32]).1, "in", "truncated");
}

#[test]
fn a_bad_member_does_not_cost_the_next() {
    let mut damaged = zip_with(Stored, false, false, &[("a", b"one"), ("b", b"two")]);
    let mut encrypted = damaged.clone();
    damaged[31] ^= 1;
    encrypted[6] |= 1;
    let cut = tar(&[("a", &gzip(&log(99))[..200]), ("b", b"two")]);
    for (bytes, cause) in [(damaged, "checksum"), (encrypted, "encrypted"), (cut, "gzip data is truncated")] {
        let (streams, failures) = read_with(SMALL, &bytes[..]);
        assert_fails(&failures, "in!a", cause);
        assert_eq!(streams.last(), Some(&("in!b".to_owned(), b"two".to_vec())));
    }
}

#[test]
fn nesting_is_limited() {
    let wrapped = |times| (0..times).fold(b"x".to_vec(), |inner, _| gzip(&tar(&[("m", &inner)])));
    assert_reads(&wrapped(4), &[("in!m!m!m!m", b"x")]);
    assert_fails(&read_with(SMALL, &wrapped(5)[..]).1, "in!m!m!m!m", "--max-archive-depth");
    let compressed = (0..5).fold(b"x".to_vec(), |inner, _| gzip(&inner));
    assert_fails(&read_with(SMALL, &compressed[..]).1, "in", "--max-archive-depth");
}

#[test]
fn expansion_is_refused_only_when_both_large_and_implausible() {
    let zeros = vec![0; 8 << 20];
    for (name, compress) in CODECS {
        let ratio = if name == "gzip" { "100:1" } else { "1000:1" };
        let cause = format!("limit of 1 MiB at more than {ratio}; raise the limit with --max-expanded");
        assert_fails(&read_with(SMALL, &compress(&zeros)[..]).1, "in", &cause);
    }
    assert_eq!(read_with(SMALL, &gzip(&zeros[..1 << 20])[..]).1, []);
    assert_eq!(read_with(SMALL, &gzip(&log(100_000))[..]).1, []);
}

#[test]
fn a_bomb_does_not_cost_the_member_after_it() {
    let (text, zeros) = (log(9000), vec![0; 8 << 20]);
    let (streams, failures) = read_with(SMALL, &zip(&[("a", &text), ("bomb", &zeros), ("b", &text)])[..]);
    assert_fails(&failures, "in!bomb", "--max-expanded");
    assert_eq!(streams[2].1, text);
}

#[test]
fn neither_nesting_nor_many_members_multiply_the_limit() {
    let member = gzip(&vec![0; 512 << 10]);
    let bytes = gzip(&tar(&vec![("m", &member[..]); 200]));
    let (streams, failures) = read_with(SMALL, &bytes[..]);
    assert!(failures.iter().any(|failure| failure.cause.contains("--max-expanded")));
    assert!(streams.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() < 4 << 20);
}

#[test]
fn a_file_that_shrinks_keeps_what_was_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, log(1000)).unwrap();
    let (roots, _) = discover(&[file.path().to_owned()]).unwrap();
    let mut kept = Vec::new();
    let failures = open(&roots[0], SMALL, &mut |_, reader| {
        file.as_file().set_len(5000).unwrap();
        reader.read_to_end(&mut kept).map(drop)
    });
    assert_fails(&failures, &roots[0].path, "shrank");
    assert_eq!(kept, log(1000)[..5000]);
}

#[test]
fn discovery_is_sorted_and_lists_a_path_once() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at(".git")).unwrap();
    for name in ["b", "a", ".git/config"] {
        fs::write(at(name), "123").unwrap();
    }
    let (roots, failures) = discover(&[at("b"), folder.path().to_owned(), "-".into(), "-".into()]).unwrap();
    let found: Vec<_> = roots.iter().map(|root| (PathBuf::from(&root.path), root.size)).collect();
    assert_eq!((found, failures), (vec![("-".into(), 0), (at("a"), 3), (at("b"), 3)], vec![]));
    assert_eq!(discover(&[at("a"), at("nothing")]).unwrap_err().0, at("nothing"));
}

#[cfg(unix)]
#[test]
fn walking_follows_links_and_reports_what_it_will_not_open() {
    use std::os::unix::fs::symlink;
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::write(at("file"), "1").unwrap();
    symlink("file", at("link")).unwrap();
    symlink("nothing", at("dangling")).unwrap();
    symlink(".", at("loop")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(at("pipe")).status().unwrap().success());
    let (roots, failures) = discover(&[folder.path().to_owned()]).unwrap();
    assert_eq!(roots.iter().map(|root| root.location.clone()).collect::<Vec<_>>(), [at("file"), at("link")]);
    assert_eq!(failures.len(), 3);
    for (index, (name, cause)) in
        [("dangling", "No such"), ("loop", "link loop"), ("pipe", "a pipe")].iter().enumerate()
    {
        assert_fails(&failures[index..=index], &at(name).to_string_lossy(), cause);
    }

    let (named, _) = discover(&[at("pipe")]).unwrap();
    let mut text = String::new();
    std::thread::scope(|scope| {
        scope.spawn(|| fs::write(at("pipe"), zip(&[("a", b"piped")])).unwrap());
        assert_eq!(open(&named[0], SMALL, &mut |_, reader| reader.read_to_string(&mut text).map(drop)), []);
    });
    assert_eq!(text, "piped");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damage_to_one_member_never_costs_the_next(
        kind in 0..7usize,
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let text = log(40);
        let members: Members<'_> = &[("a", &text), ("b", &text)];
        let mut bytes = match kind {
            4 => tar(members),
            5 | 6 => zip_with(Deflated, kind == 5, false, members),
            _ => CODECS[kind].1(&text),
        };
        for (index, byte) in changes {
            *index.get_mut(&mut bytes) = byte;
        }
        let (streams, _) = read_with(SMALL, &tar(&[("damaged", &bytes), ("sound", &text)])[..]);
        prop_assert_eq!(streams.last(), Some(&("in!sound".to_owned(), text)));
    }
}

#[test]
fn lzma_base64_monitor_frames_and_bare_returns_give_the_text() {
    use base64::Engine;
    let text = "the deployment is done and every allocation is healthy\n".repeat(200).into_bytes();
    let base64 = |data: &[u8]| base64::engine::general_purpose::STANDARD.encode(data);
    let folded = |data: &[u8]| base64(data).as_bytes().chunks(76).collect::<Vec<_>>().join(&b"\r\n"[..]);
    let options = lzma_rust2::LzmaOptions::with_preset(0);
    let mut lzma = lzma_rust2::LzmaWriter::new_use_header(Vec::new(), &options, None).unwrap();
    lzma.write_all(&text).unwrap();
    let frames: String = text.chunks(100).map(|data| format!("{{}}{{\"Data\":\"{}\"}}", base64(data))).collect();
    for stored in [
        lzma.finish().unwrap(),
        base64(&text).into_bytes(),
        folded(&text),
        folded(&gzip(&text)),
        (frames + "{\"Data\":\"dG9y").into_bytes(),
        text.iter().map(|byte| if *byte == b'\n' { b'\r' } else { *byte }).collect(),
    ] {
        assert_reads(&stored, &[("in", &text)]);
    }
    let hashes = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08\n".repeat(3).into_bytes();
    assert_reads(&hashes, &[("in", &hashes)]);
}

#[test]
fn a_mail_gives_its_text_and_its_attachments() {
    use base64::Engine;
    let attached = base64::engine::general_purpose::STANDARD.encode(gzip(b"task=web\n"));
    let mail = format!(
        "Subject: down\nMIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n\
         --b\nContent-Transfer-Encoding: quoted-printable\n\ntask=3Dca=\nrt\n\
         --b\nContent-Type: application/gzip; name=nomad.log.gz\nContent-Transfer-Encoding: base64\n\n{attached}\n--b--\n"
    );
    assert_reads(mail.as_bytes(), &[("in!part-1", b"task=cart"), ("in!nomad.log.gz", b"task=web\n")]);
}
