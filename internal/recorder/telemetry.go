//go:build linux && amd64

package recorder

import (
	"errors"
	"os"
	"strings"
	"time"

	"gotrace/internal/clock"
	"gotrace/internal/telemetry"
	"gotrace/record"
)

// sampleEvery is about as often as the GPU's firmware has news worth the asking.
const sampleEvery = 50 * time.Millisecond

func init() { openers["telemetry"] = openTelemetry }

// A sampler reads the sensors of the GPUs that traced processes use. Each round
// has a goroutine, since a GPU that is being reset can keep a read waiting.
type sampler struct {
	r       *recorder
	gpus    map[string]*sampledGPU // by PCI address
	tracks  map[*record.Device][]*record.Track
	sampled record.Time
	round   chan []sample // nil unless one is under way
}

// A sampledGPU belongs to the round, while one is under way.
type sampledGPU struct {
	looked  bool
	sensors []telemetry.Sensor
	missing []string
	users   map[*record.Device]*record.Process // in this round
}

type sample struct {
	gpu    *sampledGPU
	sensor int
	at     record.Time
	value  float64
}

func openTelemetry(r *recorder, _ *environment) (source, error) {
	switch {
	case !r.options.Layers["gpu"]:
		return nil, errors.New("telemetry is of the GPUs that the program uses; trace gpu too")
	case r.base.Simulated && os.Getenv("GOTRACE_SYSFS") == "":
		return nil, errors.New("the software GPU has no sensors; leave out telemetry or --vgpu")
	case !telemetry.HasGPUs(sysfs()):
		return nil, errors.New("telemetry needs the amdgpu driver, which has no GPU in " + sysfs() + "; leave it out, or try 'gotrace doctor'")
	}
	return &sampler{r: r, gpus: map[string]*sampledGPU{}}, nil
}

func (s *sampler) started(int)          {}
func (s *sampler) describe(*record.Run) {}

// drain never reports work, so that sampling does not keep the recorder from napping.
func (s *sampler) drain(now record.Time) bool {
	select {
	case samples := <-s.round:
		s.write(samples)
	default:
	}
	if s.round == nil && now.Sub(s.sampled) >= sampleEvery {
		s.startRound(now)
	}
	return false
}

func (s *sampler) startRound(now record.Time) {
	used := map[string]*sampledGPU{}
	for _, t := range s.r.traced {
		for process, device := range t.GPUs {
			if s.gpus[device.PCI] == nil {
				s.gpus[device.PCI] = &sampledGPU{users: map[*record.Device]*record.Process{}}
			}
			used[device.PCI] = s.gpus[device.PCI]
			used[device.PCI].users[device] = process
		}
	}
	if len(used) == 0 {
		return
	}
	round := make(chan []sample, 1)
	s.round, s.sampled = round, now
	go func() {
		var samples []sample
		for pci, gpu := range used {
			if !gpu.looked {
				gpu.sensors, gpu.missing = telemetry.Sensors(sysfs(), pci)
				gpu.looked = true
			}
			for i, sensor := range gpu.sensors {
				if value, ok := sensor.Read(); ok {
					samples = append(samples, sample{gpu, i, clock.Now(), value})
				}
			}
		}
		round <- samples
	}()
}

// write ends a round. It keeps the tracks only of the processes that were in it.
func (s *sampler) write(samples []sample) {
	tracks := map[*record.Device][]*record.Track{}
	for _, x := range samples {
		for device, process := range x.gpu.users {
			if s.tracks[device] == nil && tracks[device] == nil {
				for _, sensor := range x.gpu.sensors {
					tracks[device] = append(tracks[device],
						&record.Track{Kind: record.CounterTrack, Process: process, Device: device, Name: sensor.Name, Unit: sensor.Unit})
				}
			} else if tracks[device] == nil {
				tracks[device] = s.tracks[device]
			}
			track := tracks[device][x.sensor]
			_ = s.r.Write(&record.Event{ // the outputs keep their errors
				Kind: record.Counter, Category: record.Telemetry, Name: track.Name, Track: track, Start: x.at, End: x.at, Value: x.value,
			})
		}
	}
	for pci, gpu := range s.gpus {
		if len(gpu.missing) > 0 {
			s.r.session.Note("the driver has no sensors on GPU %s for: %s", pci, strings.Join(gpu.missing, ", "))
		}
		gpu.missing = nil
		clear(gpu.users)
	}
	s.tracks, s.round = tracks, nil
}

func (s *sampler) close(record.Time) {
	if s.round == nil {
		return
	}
	select {
	case samples := <-s.round:
		s.write(samples)
	case <-time.After(time.Second):
		s.r.session.Gap("the driver stopped answering for its sensors, so the last telemetry is missing; see the kernel's log")
	}
}
