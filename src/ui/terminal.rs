//! Takes the terminal over, and gives it back however the monitor ends.

use super::plain;
use anyhow::{Context, Result, ensure};
use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{self, KeyCode, KeyEvent, KeyModifiers, MouseEvent};
use crossterm::style::Print;
use crossterm::terminal::{Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use rustix::event::{PollFd, PollFlags};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH, SIGXFSZ};
use signal_hook::iterator::Signals;
use std::io::{self, IsTerminal, Write, stdout};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

/// The size to use when the terminal reports none, as serial consoles do.
const ASSUMED_SIZE: (u16, u16) = (80, 24);
const LARGEST_SIDE: u16 = 1000;
/// These ask for buttons and drags. Crossterm's own command also asks for every move, which would
/// load a slow connection.
const MOUSE_ON: &str = "\x1b[?1002h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l";
/// The thread that reads keys ends at most this long after the screen has closed.
const INPUT_TIMEOUT: Duration = Duration::from_millis(500);
/// The wait is shorter after a key, because that key may have closed the screen. Under `run`, the
/// next keys then belong to the program.
const TIMEOUT_AFTER_A_KEY: Duration = Duration::from_millis(30);

/// Relaxed: it guards no data. It only decides which escape sequences have to be written.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Appearance {
    /// Draw with ASCII characters only
    #[arg(long)]
    pub ascii: bool,
}

pub(super) enum Event {
    Key(KeyEvent),
    Mouse(MouseEvent),
    Redraw,
    Suspend,
    Resumed,
    CtrlC,
    Quit,
}

pub struct Terminal {
    appearance: Appearance,
    /// How many the terminal has. None under `NO_COLOR`.
    colours: Option<u16>,
    /// Otherwise the terminal uses the mouse itself, to select text.
    has_mouse: bool,
    /// Whether the user has pressed Ctrl-C, which closes the screen.
    pub saw_ctrl_c: bool,
    shown: Buffer,
    next: Buffer,
    sender: Sender<Event>,
    events: Receiver<Event>,
    /// It is disconnected once the thread that reads keys has ended.
    keys_ended: Option<Receiver<()>>,
}

impl Terminal {
    /// Fails if `open` would refuse this terminal, so that a command can check before it starts
    /// work.
    pub fn check() -> Result<()> {
        ensure!(
            stdout().is_terminal(),
            "stdout is not a terminal; try `profmon report` or `profmon record`, or `ssh -t`"
        );
        Ok(())
    }

    pub fn open(appearance: Appearance) -> Result<Self> {
        Self::check()?;
        profmon_stacks::never_wait_for_downloads();
        let (sender, events) = mpsc::channel();
        listen_to_signals(sender.clone())?;
        let (report, panicked) = (std::panic::take_hook(), sender.clone());
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
            let _ = panicked.send(Event::Quit);
        }));
        take_over().context("cannot read keys from the terminal")?;
        let (is_reading, keys_ended) = mpsc::channel();
        let terminal = Self {
            appearance,
            colours: std::env::var_os("NO_COLOR")
                .is_none_or(|value| value.is_empty())
                .then(crossterm::style::available_color_count),
            has_mouse: true,
            saw_ctrl_c: false,
            shown: Buffer::default(),
            next: Buffer::default(),
            sender,
            events,
            keys_ended: Some(keys_ended),
        };
        spawn("keys", terminal.sender.clone(), move |sender| {
            read_keys(sender);
            drop(is_reading);
        })?;
        spawn("hang-up", terminal.sender.clone(), await_hang_up)?;
        Ok(terminal)
    }

    /// Closes the screen, and returns once the next key is sure to reach whoever reads after it.
    pub fn leave_keys(mut self) {
        let ended = self.keys_ended.take();
        drop(self);
        ended.inspect(|ended| _ = ended.recv_timeout(10 * INPUT_TIMEOUT));
    }

    /// Returns a function that any thread can call to have the screen drawn again.
    pub fn waker(&self) -> impl Fn() + Send + use<> {
        let sender = self.sender.clone();
        move || _ = sender.send(Event::Redraw)
    }

    /// The terminal puts the text into the clipboard of the machine that it runs on, also over ssh.
    pub(super) fn copy(text: &str) {
        let _ = execute!(stdout(), CopyToClipboard::to_clipboard_from(text));
    }

    pub(super) fn use_mouse(&mut self, is_wanted: bool) {
        if std::mem::replace(&mut self.has_mouse, is_wanted) != is_wanted {
            let _ = execute!(stdout(), Print(if is_wanted { MOUSE_ON } else { MOUSE_OFF }));
        }
    }

    pub(super) fn has_mouse(&self) -> bool {
        self.has_mouse
    }

    pub(super) fn area(&self) -> Rect {
        self.shown.area
    }

    /// If a write fails, the terminal is gone. The screen then closes, as it does after a hang-up.
    pub(super) fn draw(&mut self, picture: impl FnOnce(&mut Buffer)) -> Result<()> {
        let size = rustix::termios::tcgetwinsize(stdout()).map(|it| (it.ws_col, it.ws_row));
        let (width, height) = size.ok().filter(|it| it.0 > 0 && it.1 > 0).unwrap_or(ASSUMED_SIZE);
        let area = Rect::new(0, 0, width.min(LARGEST_SIDE), height.min(LARGEST_SIDE));
        let mut bytes = Vec::new();
        if area != self.shown.area {
            self.shown = Buffer::empty(area);
            execute!(bytes, Clear(ClearType::All))?;
        }
        self.next.resize(area);
        self.next.reset();
        picture(&mut self.next);
        match self.colours {
            Some(count) => plain::keep_to_colours(count, &mut self.next),
            None => plain::remove_colour(&mut self.next),
        }
        if self.appearance.ascii {
            plain::keep_to_ascii(&mut self.next);
        }
        let changes = self.shown.diff(&self.next);
        if !changes.is_empty() {
            CrosstermBackend::new(&mut bytes).draw(changes.into_iter())?;
        }
        std::mem::swap(&mut self.shown, &mut self.next);
        if IS_TAKEN.load(Relaxed)
            && stdout().write_all(&bytes).and_then(|()| stdout().flush()).is_err()
        {
            let _ = self.sender.send(Event::Quit);
        }
        Ok(())
    }

    /// Waits for an event, and returns all waiting events, so that a held key builds up no backlog.
    pub(super) fn events(&mut self, timeout: Duration) -> Vec<Event> {
        let first = self.events.recv_timeout(timeout).ok();
        let events: Vec<Event> = first.into_iter().chain(self.events.try_iter()).collect();
        self.saw_ctrl_c |= events.iter().any(|event| matches!(event, Event::CtrlC));
        for event in &events {
            match event {
                Event::Suspend => suspend(),
                Event::Resumed => {}
                _ => continue,
            }
            // A hang-up sends SIGCONT too.
            if take_over().is_err() {
                return vec![Event::Quit];
            }
            self.shown = Buffer::default();
            let was_wanted = std::mem::replace(&mut self.has_mouse, true);
            self.use_mouse(was_wanted);
        }
        events
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}

fn take_over() -> io::Result<()> {
    // After a plain SIGSTOP the shell has changed the mode behind crossterm's back.
    crossterm::terminal::disable_raw_mode()?;
    crossterm::terminal::enable_raw_mode()?;
    IS_TAKEN.store(true, Relaxed);
    execute!(stdout(), EnterAlternateScreen, cursor::Hide, Print(MOUSE_ON))
}

fn give_back() {
    if IS_TAKEN.swap(false, Relaxed) {
        let _ = execute!(stdout(), Print(MOUSE_OFF), LeaveAlternateScreen, cursor::Show);
        let _ = crossterm::terminal::disable_raw_mode();
    }
}

/// Stops the whole job, as Ctrl-Z does outside raw mode. It uses the default action of SIGTSTP,
/// which unlike SIGSTOP does nothing if no shell could continue the job.
#[allow(unsafe_code)]
fn suspend() {
    give_back();
    // SAFETY: all zeroes is the valid action SIG_DFL, and the handler is put back as it was.
    unsafe {
        let (default, mut handler) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigaction(SIGTSTP, &raw const default, &raw mut handler);
        libc::kill(0, SIGTSTP);
        libc::sigaction(SIGTSTP, &raw const handler, std::ptr::null_mut());
    }
}

fn spawn(
    name: &str,
    sender: Sender<Event>,
    work: impl FnOnce(&Sender<Event>) + Send + 'static,
) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(move || work(&sender)).map(drop)
}

fn listen_to_signals(sender: Sender<Event>) -> io::Result<()> {
    // Catching SIGXFSZ turns a limit on file sizes into a write error, like that of a full disk.
    let caught = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH, SIGXFSZ];
    let mut signals = Signals::new(caught)?;
    spawn("signals", sender, move |sender| {
        for signal in signals.forever() {
            let _ = sender.send(match signal {
                SIGTSTP => Event::Suspend,
                SIGCONT => Event::Resumed,
                SIGWINCH | SIGXFSZ => Event::Redraw,
                _ => Event::Quit,
            });
        }
    })
}

fn read_keys(sender: &Sender<Event>) {
    let next = |timeout| event::poll(timeout)?.then(event::read).transpose();
    let mut timeout = INPUT_TIMEOUT;
    while let Ok(event) = next(timeout) {
        timeout = if event.is_some() { TIMEOUT_AFTER_A_KEY } else { INPUT_TIMEOUT };
        let mouse = event.as_ref().and_then(event::Event::as_mouse_event);
        let event = match event.and_then(|event| event.as_key_press_event()) {
            Some(key) if key.modifiers.contains(KeyModifiers::CONTROL) => match key.code {
                KeyCode::Char('c') => Event::CtrlC,
                KeyCode::Char('z') => Event::Suspend,
                KeyCode::Char('l') => Event::Resumed,
                _ => continue,
            },
            Some(key) => Event::Key(key),
            None => match mouse {
                Some(mouse) => Event::Mouse(mouse),
                None if IS_TAKEN.load(Relaxed) => continue,
                None => Event::Redraw,
            },
        };
        if sender.send(event).is_err() {
            return;
        }
    }
    let _ = sender.send(Event::Quit);
}

/// Watches for the terminal to close. After that, crossterm may spin without returning, and SIGHUP
/// is not sure to arrive.
fn await_hang_up(sender: &Sender<Event>) {
    let output = stdout();
    let mut watched = [PollFd::new(&output, PollFlags::HUP)];
    if rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, None)).is_ok() {
        let _ = sender.send(Event::Quit);
    }
}
