// What Open MPI 5.0's installed headers expect of its POSIX threads component, whose own headers it does
// not install. Configure puts this in their place.
#pragma once

#include <errno.h>
#include <pthread.h>
#include <sched.h>

#include "opal/class/opal_object.h"
#include "opal/constants.h"

#define OPAL_THREAD_INTERNAL_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define OPAL_THREAD_INTERNAL_COND_INITIALIZER PTHREAD_COND_INITIALIZER
#define opal_thread_internal_mutex_t pthread_mutex_t
#define opal_thread_internal_mutex_init(mutex, is_recursive) pthread_mutex_init(mutex, 0)  // never recursive
#define opal_thread_internal_mutex_destroy pthread_mutex_destroy
#define opal_thread_internal_mutex_lock pthread_mutex_lock
#define opal_thread_internal_mutex_trylock pthread_mutex_trylock
#define opal_thread_internal_mutex_unlock pthread_mutex_unlock
#define opal_thread_internal_cond_t pthread_cond_t
#define opal_thread_internal_cond_init(condition) pthread_cond_init(condition, 0)
#define opal_thread_internal_cond_destroy pthread_cond_destroy
#define opal_thread_internal_cond_signal pthread_cond_signal
#define opal_tsd_key_t pthread_key_t
#define opal_tsd_get(key, value) (*(value) = pthread_getspecific(key))

static inline void opal_thread_yield(void) { sched_yield(); }
