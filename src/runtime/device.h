/* Running a plan on a back end's device.
 *
 * The device has a block of memory that is laid out as the host's, and a buffer is copied between the two when a step
 * needs it on the other side. Each unbroken run of the device's steps is captured once, and replayed as one graph. A
 * graph also ends before the first reader of a large input and after the last writer of a large output, so that those
 * copies overlap the other steps. */
#ifndef EXINT_RUNTIME_DEVICE_H
#define EXINT_RUNTIME_DEVICE_H

#include "runtime/plan.h"
#include "runtime/queue.h"

/* All of this is for plans whose options have a queue. */

/* Once the plan is laid out. */
exint_status exint_device_plan_create(exint_plan *plan, exint_error *error);
void exint_device_plan_destroy(exint_plan *plan);

/* A run is the functions below, in their order, and then exint_queue_end. `stream` is as for exint_queue_begin. */
exint_status exint_device_plan_begin(const exint_plan *plan, void *const *stream, exint_error *error);

/* Takes an input from the device. Its buffer's `data` is then only room, in case the host needs a copy. */
exint_status exint_device_plan_feed(const exint_plan *plan, size_t input, const exint_strided *tensor,
                                    exint_error *error);

/* For each step, from exint_plan_run. A step of the device's is waited for only if `timed`. */
exint_status exint_device_plan_advance(const exint_plan *plan, size_t index, bool timed, exint_error *error);

/* For each output: writes it to a tensor on the device, or for NULL has exint_device_plan_fetch bring it to the host.
 */
exint_status exint_device_plan_deliver(const exint_plan *plan, size_t output, const exint_strided *tensor,
                                       exint_error *error);

/* Gives the host those outputs; and if the plan has deferred nodes, all that outlives the run. */
exint_status exint_device_plan_fetch(const exint_plan *plan, exint_error *error);

#endif
