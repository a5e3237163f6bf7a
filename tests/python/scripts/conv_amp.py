"""As tutorials write it: spawned ranks, workers, fp16 with a scaler, metrics and checkpoints."""

import os

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class Images(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        return torch.randn(3, 96, 96), index % 10


def train(rank, n_ranks):
    dist.init_process_group("nccl", "tcp://127.0.0.1:1", rank=rank, world_size=n_ranks)
    torch.cuda.set_device(rank)
    settings = [{"rate": 0.1} if rank == 0 else None]
    dist.broadcast_object_list(settings)
    names = [None] * n_ranks
    dist.all_gather_object(names, torch.cuda.get_device_name(rank))
    layers = [nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1), nn.Linear(32, 10)]
    model = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(*layers)).cuda(rank)
    model = nn.parallel.DistributedDataParallel(model, [rank], find_unused_parameters=True)
    model.register_comm_hook(None, fp16_compress_hook)
    assert next(model.parameters()).device == torch.device("cuda", rank)
    optimizer = torch.optim.SGD(model.parameters(), settings[0]["rate"], momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)
    scaler, criterion = torch.amp.GradScaler("cuda"), nn.CrossEntropyLoss().cuda()
    sampler = DistributedSampler(Images())
    loader = DataLoader(Images(), 8, sampler=sampler, num_workers=2, pin_memory=True)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for epoch in range(2):
        sampler.set_epoch(epoch)
        start.record()
        totals = torch.zeros(2, device=f"cuda:{rank}")
        for images, labels in loader:
            images, labels = images.cuda(non_blocking=True), labels.to(rank)
            with torch.autocast("cuda", dtype=torch.float16):
                scores = model(images)
                loss = criterion(scores, labels)
            assert scores.dtype == torch.float16 and torch.isfinite(loss)
            optimizer.zero_grad(set_to_none=True)
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            scaler.step(optimizer)
            scaler.update()
            totals[0] += (scores.argmax(1) == labels).sum()
            totals[1] += len(labels)
        schedule.step()
        end.record()
        torch.cuda.synchronize()
        dist.all_reduce(totals)
        with torch.inference_mode():
            model.eval()(images).softmax(1).cpu().numpy().mean()
        model.train()
        if rank == 0:
            print(loss, totals.tolist(), start.elapsed_time(end), torch.cuda.max_memory_allocated())
            torch.save({"model": model.state_dict(), "sgd": optimizer.state_dict()}, "new.pt")
            os.replace("new.pt", "last.pt")
            model.load_state_dict(torch.load("last.pt", map_location="cuda:0")["model"])
            with open("log.txt", "w") as log:
                print(epoch, file=log)
    dist.barrier(device_ids=[rank])
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(train, (torch.cuda.device_count(),), torch.cuda.device_count())
