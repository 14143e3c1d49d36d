//! Runs a kernel: one block at a time, and in it one thread at a time.
//!
//! A fiber runs threads in a plain loop. Only when one stops, at a barrier or a shuffle, does
//! another fiber take over the rest. Each thread runs as far ahead of the others as it may, so a
//! missing barrier shows as garbage.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::ptr;
use std::sync::Mutex;

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, Yielder};
use cudarc::driver::sys::CUresult::{self, *};

use crate::memory::{GARBAGE, Memory};
use crate::module::{Kernel, Parameter};
use crate::{Fault, Result};

const WARP: usize = 32;
const STACK_BYTES: usize = 128 << 10;

static SPARE_STACKS: Mutex<Vec<DefaultStack>> = Mutex::new(Vec::new());

pub struct Launch {
    pub kernel: Kernel,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub parameters: Vec<Parameter>,
}

/// What a kernel sees of the device. The shim holds the other half of this type.
#[repr(C)]
pub struct Machine {
    thread: [u32; 3],
    block: [u32; 3],
    block_size: [u32; 3],
    grid_size: [u32; 3],
    run: *const (),
    access: extern "C" fn(&Run, usize, usize),
    barrier: extern "C" fn(&Run, u32),
    exchange: extern "C" fn(&Run, u32, u64) -> *const [u64; WARP],
    fail: unsafe extern "C" fn(&Run, CUresult, *const c_char, *const c_char, u32),
    /// Where the module starts, where its shared memory starts, and where both end.
    bounds: [usize; 3],
}

/// Why a thread stopped.
enum Stop {
    Barrier { line: u32 },
    Exchange { mask: u32, value: u64 },
    Fault(Fault),
}

type Fiber = Coroutine<(), Stop, (), DefaultStack>;

/// A thread that is waiting for others.
struct Parked {
    fiber: Fiber,
    stack: Range<usize>,
    stop: Stop,
}

/// The state of one launch, which the hooks share.
struct Run<'a> {
    launch: &'a Launch,
    parameters: Vec<*const u8>,
    machine: *mut Machine,
    memory: RefCell<&'a mut Memory>,
    /// What may be accessed without asking `memory`: the fiber's stack, the module, and buffers.
    allowed: RefCell<Vec<Range<usize>>>,
    yielder: Cell<*const Yielder<(), Stop>>,
    thread: Cell<usize>,
    /// How many of the block's threads have begun.
    begun: Cell<usize>,
    /// What the lanes of a warp gave to the exchange that is ending.
    lanes: Cell<[u64; WARP]>,
}

impl Launch {
    pub fn run(&self, memory: &mut Memory) -> Result<(), Fault> {
        let machine = self.kernel.machine as *mut Machine;
        // SAFETY: the driver's lock gives this thread the module to itself.
        let bounds @ [image, shared, end] = unsafe { (*machine).bounds };
        let run = Run {
            launch: self,
            parameters: self.parameters.iter().map(Parameter::as_ptr).collect(),
            machine,
            memory: RefCell::new(memory),
            allowed: RefCell::new(vec![0..0, image..end]),
            yielder: Cell::new(ptr::null()),
            thread: Cell::new(0),
            begun: Cell::new(0),
            lanes: Cell::default(),
        };
        // Backwards, since no kernel may count on the order of its blocks.
        for index in (0..volume(self.grid)).rev() {
            let (block, block_size, grid_size) = (coordinate(index, self.grid), self.block, self.grid);
            let (thread, shared_state) = ([0; 3], ptr::from_ref(&run).cast());
            // SAFETY: as above, and the module's zeroed section holds only shared memory.
            unsafe {
                *machine = Machine {
                    thread,
                    block,
                    block_size,
                    grid_size,
                    run: shared_state,
                    access,
                    barrier,
                    exchange,
                    fail,
                    bounds,
                };
                ptr::write_bytes(shared as *mut u8, GARBAGE, end - shared);
            }
            run.block().map_err(|Fault { code, reason }| {
                let thread = coordinate(run.thread.get(), self.block);
                Fault { code, reason: format!("{}, block {block:?}, thread {thread:?}: {reason}", self.kernel.name) }
            })?;
        }
        Ok(())
    }
}

impl Run<'_> {
    fn block(&self) -> Result<(), Fault> {
        let mut threads: Vec<Option<Parked>> = Vec::new();
        let result = self.schedule(&mut threads);
        for mut parked in threads.into_iter().flatten() {
            // SAFETY: a stopped thread's stack holds nothing that needs to be dropped.
            unsafe { parked.fiber.force_reset() };
        }
        result
    }

    fn schedule(&self, threads: &mut Vec<Option<Parked>>) -> Result<(), Fault> {
        let count = volume(self.launch.block);
        self.begun.set(0);
        while self.begun.get() < count {
            let stack = SPARE_STACKS.lock().unwrap().pop();
            let stack = stack.unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("room for a stack"));
            let range = stack.limit().get()..stack.base().get();
            // SAFETY: `block` ends every fiber before `self` is dropped.
            let fiber = unsafe { Fiber::with_stack_unchecked(stack, |yielder, ()| self.run_threads(yielder, count)) };
            self.resume(fiber, range, threads)?;
        }
        while threads.iter().any(Option::is_some) {
            let mut moved = false;
            for thread in 0..count {
                moved |= self.try_exchange(thread, threads)?;
            }
            if !moved {
                self.pass_barrier(threads)?;
            }
        }
        Ok(())
    }

    fn run_threads(&self, yielder: &Yielder<(), Stop>, count: usize) {
        self.yielder.set(yielder);
        while self.begun.get() < count {
            self.become_thread(self.begun.replace(self.begun.get() + 1));
            // SAFETY: there is a copy of each parameter, and every access of the kernel is checked.
            unsafe { (self.launch.kernel.call)(self.parameters.as_ptr()) };
        }
    }

    fn become_thread(&self, thread: usize) {
        self.thread.set(thread);
        // SAFETY: the driver's lock gives this thread the module to itself.
        unsafe { (*self.machine).thread = coordinate(thread, self.launch.block) };
    }

    fn resume(&self, mut fiber: Fiber, stack: Range<usize>, threads: &mut Vec<Option<Parked>>) -> Result<(), Fault> {
        self.allowed.borrow_mut()[0] = stack.clone();
        match fiber.resume(()).as_yield() {
            None => SPARE_STACKS.lock().unwrap().push(fiber.into_stack()),
            Some(Stop::Fault(fault)) => {
                // SAFETY: a stopped thread's stack holds nothing that needs to be dropped.
                unsafe { fiber.force_reset() };
                return Err(fault);
            }
            Some(stop) => {
                threads.resize_with(volume(self.launch.block).next_multiple_of(WARP), || None);
                threads[self.thread.get()] = Some(Parked { fiber, stack, stop });
            }
        }
        Ok(())
    }

    fn wake(&self, thread: usize, threads: &mut Vec<Option<Parked>>) -> Result<(), Fault> {
        let Some(Parked { fiber, stack, .. }) = threads[thread].take() else { return Ok(()) };
        self.become_thread(thread);
        self.resume(fiber, stack, threads)
    }

    /// Ends the exchange that `thread` waits in, if each lane that it names has arrived or exited.
    fn try_exchange(&self, thread: usize, threads: &mut Vec<Option<Parked>>) -> Result<bool, Fault> {
        let Some(Parked { stop: Stop::Exchange { mask, .. }, .. }) = threads[thread] else { return Ok(false) };
        let first = thread - thread % WARP;
        let mut named = (0..WARP).filter(|lane| mask >> lane & 1 == 1);
        let mut lanes = [u64::from_ne_bytes([GARBAGE; 8]); WARP];
        for lane in named.clone() {
            match threads[first + lane] {
                Some(Parked { stop: Stop::Exchange { mask: theirs, value }, .. }) if theirs == mask => {
                    lanes[lane] = value
                }
                Some(_) => return Ok(false),
                None => {}
            }
        }
        self.lanes.set(lanes);
        named.try_for_each(|lane| self.wake(first + lane, threads))?;
        Ok(true)
    }

    fn pass_barrier(&self, threads: &mut Vec<Option<Parked>>) -> Result<(), Fault> {
        let place = |thread: usize| match threads[thread].as_ref().map(|parked| &parked.stop) {
            Some(Stop::Barrier { line }) => Ok(*line),
            Some(_) => Err("waits for its warp"),
            None => Err("has exited"),
        };
        let count = volume(self.launch.block);
        if let Some(odd) = (0..count).find(|&thread| place(thread).is_err() || place(thread) != place(0)) {
            self.thread.set(odd);
            let line = (0..count).find_map(|thread| place(thread).ok());
            let others = line.map_or("in a warp operation".into(), |line| format!("at the barrier on line {line}"));
            let reason =
                format!("it {} while others wait {others}", place(odd).err().unwrap_or("is at another barrier"));
            return Err(Fault { code: CUDA_ERROR_LAUNCH_FAILED, reason });
        }
        (0..count).try_for_each(|thread| self.wake(thread, threads))
    }

    fn stop(&self, stop: Stop) {
        let yielder = self.yielder.get();
        // SAFETY: hooks are called on the running fiber, whose yielder this is.
        unsafe { &*yielder }.suspend(stop);
        self.yielder.set(yielder);
    }
}

extern "C" fn access(run: &Run, address: usize, len: usize) {
    // SAFETY: `allowed` is not changed during this statement. Kernels spend most of their time here.
    for range in unsafe { &*run.allowed.as_ptr() } {
        if range.start <= address && address < range.end && len <= range.end - address {
            return;
        }
    }
    let opened = run.memory.borrow_mut().open(address, len, Some(run.launch.kernel.context));
    match opened {
        Ok(buffer) => run.allowed.borrow_mut().push(buffer),
        Err(fault) => run.stop(Stop::Fault(fault)),
    }
}

extern "C" fn barrier(run: &Run, line: u32) {
    run.stop(Stop::Barrier { line });
}

extern "C" fn exchange(run: &Run, mask: u32, value: u64) -> *const [u64; WARP] {
    run.stop(if mask >> (run.thread.get() % WARP) & 1 == 1 {
        Stop::Exchange { mask, value }
    } else {
        Stop::Fault(Fault { code: CUDA_ERROR_LAUNCH_FAILED, reason: format!("it is not in its own mask {mask:#x}") })
    });
    run.lanes.as_ptr()
}

unsafe extern "C" fn fail(run: &Run, code: CUresult, what: *const c_char, file: *const c_char, line: u32) {
    // SAFETY: the shim passes string literals.
    let [what, file] = [what, file].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
    run.stop(Stop::Fault(Fault { code, reason: format!("{what} at {file}:{line}") }));
}

pub fn volume(extents: [u32; 3]) -> usize {
    extents[0] as usize * extents[1] as usize * extents[2] as usize
}

fn coordinate(index: usize, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (x as usize, y as usize);
    [(index % x) as u32, (index / x % y) as u32, (index / x / y) as u32]
}
