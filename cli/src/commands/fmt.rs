//! `dsm fmt`.

use crate::failure::Failure;
use crate::terminal::{self, Terminal};
use dsm_host::Recipient;
use dsm_runtime::Error;
use dsm_runtime::text::{self, Encoding, UTF_16BE, UTF_16LE};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

/// More than the bytes of any file that the compiler takes, in any encoding and with any line ends.
const MAX_BYTES: u64 = 4 * dsm_mdsl::MAX_SOURCE as u64 + 8;

#[derive(clap::Args)]
pub struct Arguments {
    /// A .mdsl file, a folder to search for them, or `-` to go from standard input to standard output
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Change nothing: list the files that are not formatted, and exit with 1 if there is one
    #[arg(long)]
    check: bool,
}

pub fn fmt(arguments: &Arguments) -> Result<(), Failure> {
    let mut files = Vec::new();
    for path in &arguments.paths {
        let before = files.len();
        find_files(path, &mut files).map_err(|error| unreadable(path, &error))?;
        if files.len() == before {
            return Err(Failure::usage(format_args!("{} holds no .mdsl file", path.display())));
        }
    }
    // A file that fails does not stop the others. The last failure gives the exit status.
    let mut failure = None;
    let mut is_tidy = true;
    for file in files {
        match format_file(&file, arguments.check) {
            Ok(was_tidy) => is_tidy &= was_tidy,
            Err(next) => drop(failure.replace(next).map(Failure::report)),
        }
    }
    match failure {
        Some(failure) => Err(failure),
        None if arguments.check && !is_tidy => Err(Failure::already_shown()),
        None => Ok(()),
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::usage(Error::io(format_args!("cannot read {}", path.display()), error))
}

/// The files at a path, in order of name. Hidden entries are skipped, and links to folders are not followed.
fn find_files(path: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if path == Path::new("-") || !path.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    let mut entries = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| entry.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    entries.sort();
    for entry in entries {
        let is_network = entry.is_file() && entry.extension().is_some_and(|it| it.eq_ignore_ascii_case("mdsl"));
        if is_network || entry.is_dir() && !entry.is_symlink() {
            find_files(&entry, files)?;
        }
    }
    Ok(())
}

/// Gives whether the file was formatted already.
fn format_file(path: &Path, only_check: bool) -> Result<bool, Failure> {
    let is_piped = path == Path::new("-");
    let name = if is_piped { Path::new("(standard input)") } else { path };
    let old = if is_piped { read(io::stdin()) } else { File::open(path).and_then(read) };
    let old = old.map_err(|error| unreadable(name, &error))?;
    let text = text::decode(&old).map_err(|cause| unreadable(name, &io::Error::other(cause)))?;
    let formatted = dsm_mdsl::format(name, &text)
        .map_err(|errors| Failure::compile(dsm_diagnostics::render_all(&errors, terminal::color())))?;
    let is_tidy = formatted == text;
    let new = if is_tidy { old } else { encode_like(&old, &formatted) };
    if is_piped && !only_check {
        let _ = Terminal.output(&new)?;
    } else if !is_tidy {
        if !only_check {
            replace(path, &new).map_err(|error| Error::io(format_args!("cannot write {}", path.display()), &error))?;
        }
        terminal::print(&format!("{}\n", name.display()))?;
    }
    Ok(is_tidy)
}

fn read(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(MAX_BYTES).read_to_end(&mut bytes)? as u64 == MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", dsm_mdsl::MAX_SOURCE >> 20)));
    }
    Ok(bytes)
}

/// The text with the encoding and the byte order mark of `old`, and with the line end that comes first there.
fn encode_like(old: &[u8], text: &str) -> Vec<u8> {
    let old_text = text::decode_verbatim(old).unwrap_or_default();
    let line_end = match old_text.find(['\r', '\n']).map(|at| &old_text.as_bytes()[at..]) {
        Some([b'\r', b'\n', ..]) => "\r\n",
        Some([b'\r', ..]) => "\r",
        _ => "\n",
    };
    let text = text.replace('\n', line_end);
    let Some((encoding, _)) = Encoding::for_bom(old) else { return text.into_bytes() };
    let marked = format!("\u{FEFF}{text}");
    match encoding {
        _ if encoding == UTF_16LE => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => marked.into_bytes(),
    }
}

/// Replaces the file that a path leads to, in one step, so that a crash or a full disk leaves the old one.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let target = path.canonicalize()?;
    let old = target.metadata()?;
    if !old.is_file() || old.permissions().readonly() {
        return Err(io::Error::other(if old.is_file() { "it is read-only" } else { "it is not a regular file" }));
    }
    // A rename asks only for the right to change the folder.
    File::options().write(true).open(&target)?;
    let mut new = tempfile::NamedTempFile::new_in(dsm_runtime::disk::folder_of(&target))?;
    new.as_file_mut().write_all(bytes)?;
    // Only root can give a file away. For any other user the group is what lets the owner in.
    fchown(new.as_file(), Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(new.as_file(), None, Some(old.gid())))?;
    new.as_file().set_permissions(old.permissions())?;
    new.as_file().sync_all()?;
    new.persist(&target)?;
    Ok(())
}
