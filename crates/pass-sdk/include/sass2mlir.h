/* The pass ABI of sass2mlir, version 1. This header is all that a pass needs.
 *
 * A pass is a shared library that exports sass2mlir_pass(). It links nothing: it reads and edits a
 * function's IR through the SassHost that each call is given.
 *
 * Within a version, calls are only ever added at the end of SassHost. Text is UTF-8 with no NUL at
 * its end. A text or list that the host returns lasts until the next call with the same context.
 * A wrong handle, or a question about a function outside run(), fails the pass.
 */
#ifndef SASS2MLIR_H
#define SASS2MLIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SASS_ABI_VERSION 1

/* One call of create(), run() or finish(). It belongs to the thread that it was given to. */
typedef struct SassContext SassContext;

/* Handles last for one run(). SASS_NONE is no handle. */
typedef uint32_t SassBlock, SassOp, SassValue;
#define SASS_NONE 0u

typedef struct { const char *data; size_t length; } SassText;
#define SASS_TEXT(literal) ((SassText){literal, sizeof(literal) - 1})

typedef struct { const uint32_t *data; size_t length; } SassList;

/* Where an op goes, seen from another. */
#define SASS_BEFORE 0u
#define SASS_AFTER 1u

/* What input_operand() gives for a value that no operand names. */
#define SASS_GUARD (-1)
#define SASS_IMPLICIT (-2)

typedef struct {
  SassText rule;    /* The rule's id. */
  SassText name;    /* The function, or its subroutine where that alone holds the code. */
  SassText message; /* One line on what was found. */
  bool is_match;    /* MATCH, or else SUSPECT. */
} SassFinding;

/* The parts of an op. Within a version, these types do not change and their enums do not grow. */

enum { SASS_FILE_R, SASS_FILE_P, SASS_FILE_UR, SASS_FILE_UP };
/* The number of RZ, PT, URZ and UPT. */
#define SASS_CONSTANT_REGISTER 255
typedef struct { uint8_t file, number; } SassRegister;
typedef struct { SassRegister reg; bool is_negated; } SassPredicate;

/* The sum in an operand's last brackets: base * scale + uniform + offset. */
typedef struct {
  SassRegister base, uniform;           /* RZ and URZ where there is none. */
  bool has_wide_base, has_wide_uniform; /* Whether it is the first of a pair that holds 64 bits. */
  uint8_t scale;
  int32_t offset;
} SassAddress;

enum {
  SASS_OPERAND_REGISTER, SASS_OPERAND_INTEGER, SASS_OPERAND_FLOAT, SASS_OPERAND_TARGET,
  SASS_OPERAND_CONSTANT, SASS_OPERAND_ADDRESS,
  SASS_OPERAND_OTHER /* Such as SR_TID.X, or a bank that a register names. */
};
typedef struct {
  uint8_t kind;
  union {
    SassRegister reg;
    int64_t integer;
    double real;
    int64_t target; /* An offset in the function, as it was before this pass. */
    struct { uint32_t bank; SassAddress address; } constant;
    SassAddress address;
  } as;
  bool is_negated, is_absolute;
} SassOperand;
typedef struct { const SassOperand *data; size_t length; } SassOperands;

enum {
  SASS_SPACE_GLOBAL, SASS_SPACE_SHARED, SASS_SPACE_LOCAL, SASS_SPACE_GENERIC, SASS_SPACE_CONSTANT,
  SASS_SPACE_CLUSTER
};
enum { SASS_READ, SASS_WRITE, SASS_UPDATE };
/* A strong access is volatile, relaxed or atomic. Most name the threads for which they are. */
enum { SASS_WEAK, SASS_STRONG, SASS_STRONG_BLOCK, SASS_STRONG_GPU, SASS_STRONG_SYSTEM };
/* One address of a memory instruction. A copy between two memories has two. */
typedef struct {
  uint8_t space, direction, ordering;
  uint32_t bank;           /* Of a constant, or UINT32_MAX where a register names it. */
  SassAddress address;
  uint32_t bytes;          /* For one thread. */
  uint32_t rows;           /* For a warp's matrices, how many first lanes give an address; or 0. */
  SassPredicate condition; /* Where it is false, a load gives zeros and reads nothing. */
  bool is_barrier;         /* The bytes are an mbarrier. */
  bool is_partial;         /* address % bytes counts the bytes at the end that are not read. */
  bool is_retried;         /* It may fail, and is tried again until its result is not zero. */
} SassAccess;
typedef struct { const SassAccess *data; size_t length; } SassAccesses;

/* What computation() gives, besides SASS_NONE. A copy is a sum of one term. */
#define SASS_SUM 1u
#define SASS_CHOICE 2u
enum {
  SASS_TERM_VALUE, SASS_TERM_NUMBER, SASS_TERM_CONSTANT,
  SASS_TERM_SCALED, /* A product, or a shifted word. */
  SASS_TERM_CARRY   /* Or another truth value, as 0 or 1. */
};
typedef struct {
  uint8_t kind;
  union { SassValue value; uint32_t number; struct { uint32_t bank, offset; } constant; } as;
  bool is_negated;
} SassTerm;
typedef struct { const SassTerm *data; size_t length; } SassTerms;

/* How the hardware schedules an op. */
#define SASS_NO_SCOREBOARD 255
typedef struct {
  uint8_t stall;         /* Cycles before the next op may issue, up to 15. More than 11 need yields. */
  bool yields;           /* Whether another warp should issue next. It rules out reuse. */
  uint8_t write_barrier; /* The scoreboard, 0 to 5, that is released once the results are written. */
  uint8_t read_barrier;  /* The one that is released once the sources are read. */
  uint8_t wait_mask;     /* One bit for each scoreboard to wait for before issue. */
  uint8_t reuse;         /* One reuse_bit() for each source that stays in the operand cache. */
} SassControl;

/* What arithmetic() gives, besides SASS_NONE. */
enum {
  SASS_SELECTS = 1,  /* One of two operands, by a predicate. It need not know them as floats. */
  SASS_COMPARES,     /* Floats, into predicates. */
  SASS_EXACT,        /* Its result is finite wherever its inputs are. */
  SASS_ROUNDS,       /* It may overflow, or be invalid. So may all that follow. */
  SASS_RECIPROCAL,   /* Of its input, or of that one's root. */
  SASS_EXPONENTIAL,
  SASS_MATRIX,       /* Each result hangs on the inputs of other lanes too. */
  SASS_BLIND_MATRIX, /* The same, and its inputs are not known. */
  SASS_ASYNC_MATRIX, /* As that, and its results come when the code has waited for them. */
  SASS_UNKNOWN_ARITHMETIC
};
/* Some bits of a word that are a float. Of a double, they are its upper word. */
typedef struct {
  SassRegister reg;      /* RZ for a word of a constant bank. */
  uint32_t bank, offset; /* Of that word. */
  uint32_t magnitude;    /* Its bits, but for the sign. */
  uint32_t infinity;     /* The bits that are all set unless it is finite. */
} SassFloat;
typedef struct { const SassFloat *data; size_t length; } SassFloats;

typedef struct {
  /* sizeof(SassHost) in the host, which may be newer or older than this header. */
  size_t size;

  /* Reporting. */
  /* Prints a line under the pass's name. */
  void (*report)(SassContext *, SassText line);
  /* Says what the edits did, as in "3 NOPs inserted". It is printed if they are encoded. */
  void (*describe_change)(SassContext *, SassText summary);
  /* Leaves this function as it was, and gives the reason. */
  void (*refuse)(SassContext *, SassText reason);
  /* Ends the whole run with an error and no output. */
  void (*fail)(SassContext *, SassText cause);
  /* Why the latest call that can be turned down was. */
  SassText (*last_error)(SassContext *);

  /* The config. A key that create() never asks for is an error. */
  /* Whether the mode is "apply". Otherwise all edits are dropped. */
  bool (*is_applying)(SassContext *);
  /* Item `index` of an option, as text. A lone value is a list of one. */
  bool (*option)(SassContext *, SassText key, size_t index, SassText *item);
  /* Fails, and points at the option in the config. */
  void (*reject_option)(SassContext *, SassText key, SassText cause);
  /* Has each cubin scanned before run() sees it, which finding() needs. */
  void (*use_signatures)(SassContext *);

  /* The function. These calls lift nothing. */
  SassText (*function_name)(SassContext *);
  bool (*is_kernel)(SassContext *);
  /* 90 for sm_90 and sm_90a. */
  uint32_t (*sm)(SassContext *);
  /* What `scan` finds in the function and all that it calls, as they were before this pass. */
  bool (*finding)(SassContext *, size_t index, SassFinding *);

  /* Blocks, in the order of the code. */
  SassList (*blocks)(SassContext *);
  SassList (*successors)(SassContext *, SassBlock);
  /* The number in the block's name: 3 for ^bb3. */
  uint32_t (*block_number)(SassContext *, SassBlock);
  /* The header of the innermost loop around the block, or SASS_NONE. */
  SassBlock (*loop_header)(SassContext *, SassBlock);
  /* How many loops lie around the block. */
  uint32_t (*loop_depth)(SassContext *, SassBlock);

  /* Ops: the instructions of a block, in order. */
  SassList (*ops)(SassContext *, SassBlock);
  SassBlock (*block_of)(SassContext *, SassOp);
  /* "LDG" */
  SassText (*mnemonic)(SassContext *, SassOp);
  /* "@P0 LDG.E R2, desc[UR4][R6.64]", with R? for a register that is yet to be chosen. */
  SassText (*text)(SassContext *, SassOp);
  /* Whether its last operand is a place in the code, which follows when code moves. */
  bool (*names_place)(SassContext *, SassOp);
  /* Whether it may read or write any memory but a constant bank. One that is not understood may. */
  bool (*accesses_memory)(SassContext *, SassOp);
  /* Its offset before this pass. A new op has that of the op that it was put beside. */
  uint32_t (*offset)(SassContext *, SassOp);

  /* Values: one for each register that an op reads or writes. */
  SassList (*inputs)(SassContext *, SassOp);
  SassList (*results)(SassContext *, SassOp);
  /* Which operand of the text, from 0, reads input `index`; or SASS_GUARD or SASS_IMPLICIT. */
  int32_t (*input_operand)(SassContext *, SassOp, size_t index);
  /* "R4", or "R?" */
  SassText (*value_register)(SassContext *, SassValue);
  /* The op that writes the value; SASS_NONE at a join, and for what the function starts with. */
  SassOp (*definition)(SassContext *, SassValue);
  /* The values that meet in this one at a join. */
  SassList (*incoming)(SassContext *, SassValue);
  /* The ops that read the value. */
  SassList (*users)(SassContext *, SassValue);
  /* The values at joins that this one flows into. */
  SassList (*outgoing)(SassContext *, SassValue);

  /* Edits. Those that return something give SASS_NONE or false where they are turned down. */
  /* Builds an op from assembly, such as "IADD3 R?, R?, 0x1, RZ". As a destination, R?, P?, UR? or
   * UP? is a new register. As a source it takes as many of `inputs` as it is wide. A source that is
   * named, such as R4, reads what that register holds there. */
  SassOp (*insert)(SassContext *, uint32_t side, SassOp anchor, SassText assembly, SassList inputs);
  bool (*move_op)(SassContext *, SassOp, uint32_t side, SassOp anchor);
  /* Nothing may use the op's results any more. */
  bool (*erase)(SassContext *, SassOp);
  bool (*set_input)(SassContext *, SassOp, size_t index, SassValue);
  /* Makes all that uses `old_value`, joins included, use `new_value`; but not its own definition. */
  bool (*replace_uses)(SassContext *, SassValue old_value, SassValue new_value);
  /* Drops the whole body, and with it all handles. Returns the EXIT that takes its place. */
  SassOp (*replace_body_with_exit)(SassContext *);

  /* Device memory, which exists only under `sass2mlir intercept`. */
  /* The address of `bytes` zeroed bytes, aligned to 8; or 0. */
  uint64_t (*reserve)(SassContext *, size_t bytes);
  /* Has the 64-bit number at `address` reported as how often threads entered the block. */
  void (*add_counter)(SassContext *, SassBlock, uint64_t address);

  /* Probes, whose texts the guide to writing a pass describes. A pass may also edit. */
  /* Runs `code` beside the op, and `handler`, unless it is empty, where the code sets Q0. */
  bool (*add_probe)(SassContext *, uint32_t side, SassOp anchor, SassText code, SassText handler);
  /* Adds code that probes can CALL by its name. */
  bool (*add_routine)(SassContext *, SassText name, SassText code);
  /* The number of the first of two registers that only probes touch; or 0. */
  uint32_t (*keep_registers)(SassContext *);
  /* The address of the ledger of allocations, which only `sass2mlir check` has; or 0. */
  uint64_t (*ledger)(SassContext *);
  /* Has faults in the ledger that name `address`, which was reserved, reported at the op. */
  void (*add_site)(SassContext *, SassOp, uint64_t address);

  /* The cubin. Where there is no such thing, a text is empty and a size is 0. */
  /* Where a kernel's dynamic shared memory starts. UINT32_MAX for a device function, and for code
   * that may use the shared memory that the system has reserved. */
  uint32_t (*static_shared_memory)(SassContext *);
  /* The symbol whose address a relocation puts into the op. */
  SassText (*linked_symbol)(SassContext *, SassOp);
  /* The symbol whose address a relocation puts at this place. */
  SassText (*constant_symbol)(SassContext *, uint32_t bank, uint32_t offset);
  /* The size of the variable that starts at this place. */
  uint32_t (*constant_object_size)(SassContext *, uint32_t bank, uint32_t offset);
  uint32_t (*constant_bank_size)(SassContext *, uint32_t bank);

  /* An older host may end here, which its `size` tells. */

  /* The parts of an op. One that is not understood, or that has an R? in it, has none. */
  bool (*has_modifier)(SassContext *, SassOp, SassText name);
  /* False if it always runs. */
  bool (*guard)(SassContext *, SassOp, SassPredicate *);
  /* In the order of the text, destinations included. */
  SassOperands (*operands)(SassContext *, SassOp);
  /* False if they are not understood. A constant counts only for an op that just loads it. */
  bool (*accesses)(SassContext *, SassOp, SassAccesses *);
  /* False if the register is yet to be chosen. */
  bool (*register_holding)(SassContext *, SassValue, SassRegister *);
  /* The op's input that is in this register, or SASS_NONE. */
  SassValue (*input_in)(SassContext *, SassOp, uint8_t file, uint8_t number);
  /* How the value's definition works it out where its guard holds: as the sum of the terms, or as
   * one of them. */
  uint32_t (*computation)(SassContext *, SassValue, SassTerms *);

  /* The architecture. */
  /* Where the driver puts something in constant bank 0. The guide lists the names. */
  bool (*driver_offset)(SassContext *, SassText name, uint32_t *offset);
  /* Whether it has the instruction, spelt just so. */
  bool (*can_assemble)(SassContext *, SassText assembly);

  /* Control. */
  /* False if the host is yet to schedule the op. */
  bool (*control)(SassContext *, SassOp, SassControl *);
  /* States it: it is encoded as it is, or the function is refused with the hazard. With NULL the
   * host schedules the op anew. False if no word can hold it. */
  bool (*set_control)(SassContext *, SassOp, const SassControl *);
  /* The bit of `reuse` that flags this one of the op's operands(), or 0. The next op gains only if
   * it reads the same register through an operand with the same bit. */
  uint8_t (*reuse_bit)(SassContext *, SassOp, size_t operand);

  /* As add_counter(), for the sum of `stripes` numbers that lie `stride` bytes apart. */
  void (*add_striped_counter)(SassContext *, SassBlock, uint64_t address, uint32_t stripes, uint32_t stride);
  /* As add_site(), with what a report is to say of the op. */
  void (*add_described_site)(SassContext *, SassOp, uint64_t address, SassText description);
  /* The block at whose start the value is made of incoming ones, or SASS_NONE. */
  SassBlock (*join_block)(SassContext *, SassValue);
  /* The name of the subroutine that held this offset before this pass, or else the function's. */
  SassText (*routine_at)(SassContext *, uint32_t offset);
  /* What the op does with floats, and which: first its `results`, then its inputs but for immediates. */
  uint32_t (*arithmetic)(SassContext *, SassOp, SassFloats *, size_t *results);

  /* Calling a user's device function. The first two are for create(), and take the keys of options. */
  /* The option is the condition of a rule. Without it, all ops are selected. */
  void (*use_condition)(SassContext *, SassText key);
  /* Its file, its name, and the types of its variables. Its parameters take so many words each. */
  void (*use_device_function)(SassContext *, SassText file, SassText name, SassText types, SassList words);
  bool (*has_selected_ops)(SassContext *);
  /* The number by which a process knows the op, or UINT32_MAX if it is not selected. */
  uint32_t (*site_number)(SassContext *, SassOp);
  /* Whether it may jump, call, return or exit. */
  bool (*transfers_control)(SassContext *, SassOp);
  /* A routine that runs the prologue, and then the function where that sets P0. Its stack starts
   * `floor` bytes below the stack pointer. */
  bool (*add_linked_routine)(SassContext *, SassText name, SassText prologue, uint32_t floor);
} SassHost;

typedef struct {
  /* SASS_ABI_VERSION. It stays the first field in every version. */
  uint32_t abi_version;
  /* What a config calls the pass. */
  SassText name;
  /* Reads the options of one [[pass]] and returns its state. May be NULL. */
  void *(*create)(const SassHost *, SassContext *);
  /* Is called for each selected function, from many threads at once. */
  void (*run)(void *state, const SassHost *, SassContext *);
  /* Is called after the last function, and may report a summary. May be NULL. */
  void (*finish)(void *state, const SassHost *, SassContext *);
  /* Frees the state. May be NULL. */
  void (*destroy)(void *state);
} SassPass;

/* The one entry point. What it returns must last as long as the library is loaded. */
const SassPass *sass2mlir_pass(void);

#ifdef __cplusplus
}
#endif
#endif
