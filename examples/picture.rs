//! Draws the transcript on stdin as a terminal, in SVG. It makes the README's picture:
//!
//! `cargo run -q --example demo -- blocked 2>&1 | cargo run -q --example picture > docs/drain.svg`

use std::io;

const COLUMNS: usize = 108;
const CELL_WIDTH: usize = 8;
const LINE_HEIGHT: usize = 18;
const MARGIN: usize = 16;

fn colour(line: &str) -> &'static str {
    match line.split(' ').next() {
        Some("$") => "#7ee787",
        Some("#") => "#8b949e",
        Some("error:") => "#ff7b72",
        Some("warning:" | "unknown:") => "#e3b341",
        _ => "#e6edf3",
    }
}

fn main() -> io::Result<()> {
    let transcript = io::read_to_string(io::stdin())?;
    let mut rows = Vec::new();
    for line in transcript.lines().skip_while(|line| !line.starts_with('#')) {
        let indent = &line[..line.len() - line.trim_start().len()];
        let options = textwrap::Options::new(COLUMNS)
            .subsequent_indent(indent)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        rows.extend(textwrap::wrap(line, options).into_iter().map(|row| (colour(line), row)));
    }

    let (width, height) =
        (COLUMNS * CELL_WIDTH + 2 * MARGIN, rows.len() * LINE_HEIGHT + 2 * MARGIN);
    println!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">"#
    );
    println!(r##"<rect width="100%" height="100%" rx="8" fill="#0d1117"/>"##);
    println!(r#"<g font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13">"#);
    for (number, (colour, row)) in rows.iter().enumerate().filter(|(_, (_, row))| !row.is_empty()) {
        let (y, text) = (MARGIN + 13 + number * LINE_HEIGHT, html_escape::encode_text(row));
        println!(
            r#"<text x="{MARGIN}" y="{y}" fill="{colour}" xml:space="preserve">{text}</text>"#
        );
    }
    println!("</g>\n</svg>");
    Ok(())
}
